// A command buffer that is to fail is committed without its dispatches and copies.
// So Metal itself completes it, signals its events and calls its handlers, and
// only status and error have to say otherwise.
#include "interposer.h"

static const char commands_key;

Commands *commands_of(id object) { return (Commands *)runtime.objc_getAssociatedObject(object, &commands_key); }

void set_commands(id object, Commands *commands) {
    runtime.objc_setAssociatedObject(object, &commands_key, (id)commands, OBJC_ASSOCIATION_ASSIGN);
}

static bool is_faulted(const sputter_fate *fate) { return fate->fail || fate->skip || fate->poison || fate->stall_ms; }

static void miss(const Commands *commands, const char *why) {
    if (!rehearsal) sputter_missed(&commands->fate, why);
}

static void forget(id buffer) {
    Commands *commands = commands_of(buffer);
    if (!commands) return;
    if (!commands->committed && is_faulted(&commands->fate)) miss(commands, "the command buffer was never committed");
    set_commands(buffer, NULL);
    release(commands->error);
    release(commands->fence);
    free(commands);
}

static void dealloc(id self, SEL selector) {
    ENTER;
    forget(self);
    ORIGINAL(dealloc);
}

static id opened(id buffer, id encoder, bool copies) {
    if (!encoder) return NULL;
    Commands *commands = commands_of(buffer);
    if (!commands) {
        if (!(commands = calloc(1, sizeof *commands))) abort();
        commands->buffer = buffer;
        set_commands(buffer, commands);
    }
    commands->bound = (Arguments){0};
    watch_encoder(encoder, copies);
    set_commands(encoder, commands);
    get(buffer, "retain"); // until the encoder ends
    return encoder;
}

// A copy may take a dispatch's output to the host, so the poison goes in before it.
#define ENCODER(name, copies, parameters, arguments) \
    static id name(id self, SEL selector LIST parameters) { \
        ENTER; \
        if (call.outer) return FORWARD(name, arguments); \
        if (copies) flush_poison(commands_of(self)); \
        return opened(self, FORWARD(name, arguments), copies); \
    }

ENCODER(compute_encoder, false, (), ())
ENCODER(typed_compute_encoder, false, (, NSUInteger type), (, type))
ENCODER(described_compute_encoder, false, (, id descriptor), (, descriptor))
ENCODER(blit_encoder, true, (), ())
ENCODER(described_blit_encoder, true, (, id descriptor), (, descriptor))

#define OTHER_PASSES "render, resource state and acceleration structure passes on Metal"
UNCOVERED(other_encoder, OTHER_PASSES, (), ())
UNCOVERED(described_other_encoder, OTHER_PASSES, (, id descriptor), (, descriptor))

static void signal_event(id self, SEL selector, id event, uint64_t value) {
    ENTER;
    if (!call.outer) flush_poison(commands_of(self));
    ORIGINAL(signal_event, event, value);
}

static id new_error(const sputter_fate *fate) {
    POOL;
    id info = SEND(id, id, id)(class_named("NSDictionary"), SELECTOR("dictionaryWithObject:forKey:"),
                               string(fate->text), string("NSLocalizedDescription"));
    id error = SEND(id, id, NSInteger, id)(class_named("NSError"), SELECTOR("errorWithDomain:code:userInfo:"),
                                           string("MTLCommandBufferErrorDomain"), fate->code, info);
    return get(error, "retain");
}

// A stalled command buffer takes its place in the queue, and a thread commits it
// later. A wait on an event would hold the GPU, and meet the system's real timeout.
static pthread_mutex_t holding = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t let_go = PTHREAD_COND_INITIALIZER;

static void *commit_later(void *held) {
    Commands *commands = held;
    sputter_stall(&commands->fate);
    {
        POOL;
        tell(commands->buffer, "commit");
    }
    pthread_mutex_lock(&holding);
    commands->held = false;
    release(commands->buffer);
    pthread_cond_broadcast(&let_go);
    pthread_mutex_unlock(&holding);
    return NULL;
}

static bool hold(Commands *commands) {
    id buffer = get(commands->buffer, "retain");
    if (get_number(buffer, "status") == StatusNotEnqueued) tell(buffer, "enqueue");
    commands->held = true;
    pthread_t thread;
    if (pthread_create(&thread, NULL, commit_later, commands) == 0) {
        pthread_detach(thread);
        return true;
    }
    commands->held = false;
    miss(commands, "no thread could be started for the stall");
    release(buffer);
    return false;
}

static void commit(id self, SEL selector) {
    ENTER;
    Commands *commands = call.outer ? NULL : commands_of(self);
    if (commands && !commands->committed) {
        const sputter_fate *fate = &commands->fate;
        commands->committed = true;
        flush_poison(commands);
        if (fate->poison && !commands->poisoned && !fate->fail && !fate->skip) {
            miss(commands, "the last dispatch has no writable buffer in a slot");
        }
        if (fate->fail) commands->error = new_error(fate);
        if (fate->stall_ms && hold(commands)) return;
    }
    ORIGINAL(commit);
}

static void wait_until(id self, SEL selector) {
    ENTER;
    Commands *commands = call.outer ? NULL : commands_of(self);
    if (commands && commands->fate.stall_ms) {
        pthread_mutex_lock(&holding);
        while (commands->held) pthread_cond_wait(&let_go, &holding);
        pthread_mutex_unlock(&holding);
    }
    ORIGINAL(wait_until);
}

static NSUInteger status(id self, SEL selector) {
    ENTER;
    Commands *commands = commands_of(self);
    bool held = commands && commands->held && !call.outer;
    NSUInteger real = ORIGINAL(status);
    if (held && real < StatusCommitted) return StatusCommitted;
    return commands && commands->error && real == StatusCompleted ? StatusError : real;
}

static id error(id self, SEL selector) {
    ENTER;
    Commands *commands = commands_of(self);
    id injected = commands ? commands->error : NULL;
    return injected && get_number(self, "status") == StatusError ? injected : ORIGINAL(error);
}

static const Hook command_buffer_hooks[] = {
    {"computeCommandEncoder", (IMP)compute_encoder},
    {"computeCommandEncoderWithDispatchType:", (IMP)typed_compute_encoder},
    {"computeCommandEncoderWithDescriptor:", (IMP)described_compute_encoder},
    {"blitCommandEncoder", (IMP)blit_encoder},
    {"blitCommandEncoderWithDescriptor:", (IMP)described_blit_encoder},
    {"renderCommandEncoderWithDescriptor:", (IMP)described_other_encoder},
    {"parallelRenderCommandEncoderWithDescriptor:", (IMP)described_other_encoder},
    {"resourceStateCommandEncoder", (IMP)other_encoder},
    {"resourceStateCommandEncoderWithDescriptor:", (IMP)described_other_encoder},
    {"accelerationStructureCommandEncoder", (IMP)other_encoder},
    {"accelerationStructureCommandEncoderWithDescriptor:", (IMP)described_other_encoder},
    {"encodeSignalEvent:value:", (IMP)signal_event},
    {"commit", (IMP)commit},
    {"waitUntilScheduled", (IMP)wait_until},
    {"waitUntilCompleted", (IMP)wait_until},
    {"status", (IMP)status},
    {"error", (IMP)error},
    {"dealloc", (IMP)dealloc},
    {0},
};

// An MPSCommandBuffer wraps one of these, and passes its messages on.
#define COMMAND_BUFFER(name, parameters, arguments) \
    static id name(id self, SEL selector LIST parameters) { \
        ENTER; \
        id buffer = FORWARD(name, arguments); \
        if (buffer && !call.outer) install(buffer, command_buffer_hooks), forget(buffer); /* it may be recycled */ \
        return buffer; \
    }

COMMAND_BUFFER(command_buffer, (), ())
COMMAND_BUFFER(described_command_buffer, (, id descriptor), (, descriptor))

static const Hook queue_hooks[] = {
    {"commandBuffer", (IMP)command_buffer},
    {"commandBufferWithUnretainedReferences", (IMP)command_buffer},
    {"commandBufferWithDescriptor:", (IMP)described_command_buffer},
    {0},
};

void watch_queue(id queue) { install(queue, queue_hooks); }
