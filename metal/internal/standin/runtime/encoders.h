// Compute and blit encoders.
#pragma once
#include "commands.h"

struct NSRange {
    NSUInteger location, length;
};

struct Encoder : Labelled {
    CommandBuffer *commands;
    bool ended = false;

    Encoder(Class &kind, CommandBuffer *of) : Labelled(kind), commands(of) {
        commands->retain();
        commands->encoding = true;
    }

    void dealloc() override {
        require(ended, "an encoder was released without endEncoding");
        commands->release();
    }

    bool is_open() { return require(!ended, "an encoder was used after endEncoding"); }

    void updateFence(Fence *fence) {
        if (is_open() && is_live(fence, fence_class)) {
            fence->updated = true;
        }
    }

    void waitForFence(Fence *fence) {
        require(is_open() && is_live(fence, fence_class) && fence->updated, "a wait for a fence that nothing has updated");
    }

    void endEncoding() {
        is_open();
        ended = true;
        commands->encoding = false;
    }
};

struct BlitEncoder : Encoder {
    explicit BlitEncoder(CommandBuffer *of) : Encoder(blit_class, of) {}

    bool reaches(Buffer *buffer, NSUInteger offset, NSUInteger size) {
        if (!is_open() || !is_live(buffer, buffer_class)) {
            return false;
        }
        commands->keep(buffer);
        return require(size > 0 && offset + size <= buffer->size && (offset | size) % 4 == 0, "a blit is not whole words inside its buffer");
    }

    void fillBuffer(Buffer *buffer, NSRange range, uint8_t value) {
        if (reaches(buffer, range.location, range.length)) {
            commands->add([=] { std::memset(buffer->bytes + range.location, value, range.length); });
        }
    }

    void copyFromBuffer(Buffer *from, NSUInteger from_offset, Buffer *to, NSUInteger to_offset, NSUInteger size) {
        if (reaches(from, from_offset, size) && reaches(to, to_offset, size)) {
            commands->add([=] { std::memmove(to->bytes + to_offset, from->bytes + from_offset, size); });
        }
    }
};

struct ComputeEncoder : Encoder {
    struct Binding {
        char *bytes;
        NSUInteger offset, size;
    };

    Pipeline *pipeline = nullptr;
    Binding bindings[standin::buffer_slots] = {};
    std::vector<std::pair<Buffer *, NSUInteger>> used;

    explicit ComputeEncoder(CommandBuffer *of) : Encoder(encoder_class, of) {}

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
};

inline ComputeEncoder *CommandBuffer::computeCommandEncoderWithDispatchType(NSUInteger) {
    return !fails("computeCommandEncoder") && may_encode() ? autorelease(new ComputeEncoder(this)) : nullptr;
}

inline BlitEncoder *CommandBuffer::blitCommandEncoder() { return may_encode() ? autorelease(new BlitEncoder(this)) : nullptr; }
