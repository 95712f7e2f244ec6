// Queues, command buffers and encoders, and the thread that plays the GPU.
#pragma once
#include <array>
#include <deque>

#include "resources.h"

inline Class queue_class{"MTLCommandQueue"}, command_buffer_class{"MTLCommandBuffer"},
    encoder_class{"MTLComputeCommandEncoder"};

enum : NSUInteger { StatusNotEnqueued = 0, StatusCommitted = 2, StatusScheduled = 3, StatusCompleted = 4, StatusError = 5 };
enum : NSUInteger { UsageRead = 1, UsageWrite = 2 };
enum : NSInteger { ErrorInternal = 1, ErrorAccessRevoked = 4 };

struct Dispatch {
    const Pipeline *pipeline;
    std::array<void *, standin::buffer_slots> slots;
    MTLSize groups;
    unsigned threads;
    // What useResources declared since the dispatch before. Metal does not retain these.
    std::vector<std::pair<Buffer *, NSUInteger>> used;
};

struct CommandBuffer;
struct Encoder;

struct Queue : Object {
    static constexpr int max_in_flight = 64;
    int in_flight = 0;
    bool revoked = false;

    Queue() : Object(queue_class) {}
    CommandBuffer *commandBuffer();
};

// How a test has ordered the next command buffer to end, unless the code is 0.
inline struct {
    NSInteger code;
    std::string description;
    size_t dispatches;
} ending;

inline std::deque<CommandBuffer *> &committed = *new std::deque<CommandBuffer *>;
inline bool gpu_held;
inline long commits;

struct CommandBuffer : Object {
    Queue *queue;
    NSUInteger stage = StatusNotEnqueued;
    bool encoding = false;
    NSInteger code = 0;
    std::string description;
    std::vector<Dispatch> dispatches;
    std::vector<Object *> retained;
    std::deque<std::string> inline_bytes;

    explicit CommandBuffer(Queue *of) : Object(command_buffer_class), queue(of) {
        keep(queue);
        queue->in_flight++;
    }

    void keep(Object *object) { retained.push_back(object->retain()); }

    void retire() {
        queue->in_flight--;
        for (Object *object : retained) {
            object->release();
        }
        retained = {};
        dispatches = {};
        inline_bytes = {};
    }

    void dealloc() override {
        if (stage == StatusNotEnqueued) {
            retire();
        }
    }

    Encoder *computeCommandEncoder();

    void commit() {
        if (require(stage == StatusNotEnqueued, "commit of a committed command buffer") &&
            require(!encoding, "commit with an open encoder")) {
            stage = StatusCommitted;
            commits++;
            retain();
            committed.push_back(this);
            changed.notify_all();
        }
    }

    void waitUntilCompleted() {
        if (require(stage != StatusNotEnqueued, "wait for a command buffer that is not committed")) {
            changed.wait(state, [this] { return stage >= StatusCompleted; });
        }
    }

    NSUInteger status() { return stage; }

    Error *error() {
        return stage == StatusError ? autorelease(new Error("MTLCommandBufferErrorDomain", code, description)) : nullptr;
    }

    void execute() {
        stage = StatusScheduled;
        size_t count = dispatches.size();
        if (queue->revoked) {
            ending = {ErrorAccessRevoked, "Ignored (00000004:kIOGPUCommandBufferCallbackErrorSubmissionsIgnored)", 0};
        }
        if (ending.code != 0) {
            code = ending.code;
            description = ending.description;
            count = std::min(count, ending.dispatches);
            queue->revoked = code == ErrorAccessRevoked;
            ending = {};
        }
        std::map<Buffer *, NSUInteger> resident;
        for (size_t i = 0; i < count && run(dispatches[i], resident); i++) {
        }
        for (auto [buffer, usage] : resident) {
            require(buffer->references > 0, "a resident buffer was released before its command buffer ended");
            buffer->set_gpu_access(PROT_NONE);
        }
        stage = code == 0 ? StatusCompleted : StatusError;
        retire();
    }

    bool run(const Dispatch &dispatch, std::map<Buffer *, NSUInteger> &resident) {
        for (auto [buffer, usage] : dispatch.used) {
            if (buffer->references == 0) {
                return abort("a buffer given to useResources was released before its dispatch ran");
            }
            if (NSUInteger &granted = resident[buffer]; (usage & ~granted) != 0) {
                granted |= usage;
                buffer->set_gpu_access(granted & UsageWrite ? PROT_READ | PROT_WRITE : PROT_READ);
            }
        }
        if (fails(dispatch.pipeline->name)) {
            return true;
        }
        state.unlock();
        const char *problem = fibers::dispatch(dispatch.pipeline->kernel, dispatch.slots.data(), dispatch.groups, dispatch.threads);
        state.lock();
        return problem == nullptr || abort(dispatch.pipeline->name + ": " + problem);
    }

    bool abort(const std::string &why) {
        complain(why);
        code = ErrorInternal;
        description = why;
        return false;
    }
};

struct Encoder : Object {
    struct Binding {
        char *bytes;
        NSUInteger offset, size;
    };

    CommandBuffer *commands;
    bool ended = false;
    Pipeline *pipeline = nullptr;
    Binding bindings[standin::buffer_slots] = {};
    std::vector<std::pair<Buffer *, NSUInteger>> used;

    explicit Encoder(CommandBuffer *of) : Object(encoder_class), commands(of) { commands->retain(); }

    void dealloc() override {
        require(ended, "an encoder was released without endEncoding");
        commands->release();
    }

    bool is_open() { return require(!ended, "an encoder was used after endEncoding"); }
    bool has_slot(NSUInteger index) { return is_open() && require(index < standin::buffer_slots, "there are 31 buffer slots"); }

    void setComputePipelineState(Pipeline *next) {
        if (is_open() && is_live(next, pipeline_class)) {
            commands->keep(pipeline = next);
        }
    }

    void setBytes(const void *bytes, NSUInteger length, NSUInteger index) {
        if (has_slot(index) && require(length <= 4096, "setBytes takes at most 4 KB")) {
            bindings[index] = {commands->inline_bytes.emplace_back(static_cast<const char *>(bytes), length).data(), 0, length};
        }
    }

    void setBuffer(Buffer *buffer, NSUInteger offset, NSUInteger index) {
        if (has_slot(index) && is_live(buffer, buffer_class) && require(offset < buffer->size, "an offset is outside its buffer")) {
            commands->keep(buffer);
            bindings[index] = {buffer->bytes + offset, offset, buffer->size - offset};
        }
    }

    void useResources(Buffer *const *resources, NSUInteger count, NSUInteger usage) {
        require(usage != 0 && (usage & ~(UsageRead | UsageWrite)) == 0, "unknown resource usage");
        for (NSUInteger i = 0; i < count && is_open() && is_live(resources[i], buffer_class); i++) {
            used.emplace_back(resources[i], usage);
        }
    }

    bool satisfies(const standin::Parameter &parameter) {
        const Binding &binding = bindings[parameter.slot];
        const unsigned long alignment = parameter.is_constant ? 256 : std::max(4ul, parameter.alignment);
        return require(binding.bytes != nullptr, "a kernel's buffer slot is unbound") &&
               require(binding.size >= parameter.size, "a binding is smaller than its parameter") &&
               require(binding.offset % alignment == 0, "an offset is misaligned");
    }

    void dispatchThreadgroups(MTLSize groups, MTLSize threads) {
        if (!is_open() || !require(pipeline != nullptr, "dispatch with no pipeline") ||
            !require(groups.width * groups.height * groups.depth != 0, "dispatch of no threadgroups") ||
            !require(threads.height == 1 && threads.depth == 1, "the stand-in runs one-dimensional threadgroups only") ||
            !require(threads.width >= 1 && threads.width <= fibers::max_threads, "a threadgroup has 1 to 1024 threads")) {
            return;
        }
        Dispatch dispatch = {pipeline, {}, groups, unsigned(threads.width), std::move(used)};
        used.clear();
        for (unsigned i = 0; i < pipeline->kernel->parameter_count; i++) {
            const standin::Parameter &parameter = pipeline->kernel->parameters[i];
            if (!satisfies(parameter)) {
                return;
            }
            void *start = bindings[parameter.slot].bytes;
            require(std::count(dispatch.slots.begin(), dispatch.slots.end(), start) == 0, "two arguments of a kernel overlap");
            dispatch.slots[parameter.slot] = start;
        }
        commands->dispatches.push_back(std::move(dispatch));
    }

    void endEncoding() {
        is_open();
        ended = true;
        commands->encoding = false;
    }
};

inline CommandBuffer *Queue::commandBuffer() {
    if (fails("commandBuffer") || !require(in_flight < max_in_flight, "a 65th command buffer would block")) {
        return nullptr;
    }
    return autorelease(new CommandBuffer(this));
}

inline Encoder *CommandBuffer::computeCommandEncoder() {
    if (fails("computeCommandEncoder") ||
        !require(stage == StatusNotEnqueued && !encoding, "a command buffer is committed, or has an open encoder")) {
        return nullptr;
    }
    encoding = true;
    return autorelease(new Encoder(this));
}

inline void *run_gpu(void *) {
    std::lock_guard<std::mutex> hold(state);
    for (;;) {
        changed.wait(state, [] { return !gpu_held && !committed.empty(); });
        CommandBuffer *next = committed.front();
        next->execute();
        next->release();
        committed.pop_front();
        changed.notify_all();
    }
}
