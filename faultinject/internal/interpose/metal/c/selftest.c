// Metal's classes are private, and may change with any system. If a fault did
// nothing, the program would seem to hold. So each is tried first on work of our own.
#include "interposer.h"

_Thread_local const sputter_fate *rehearsal;

static const char source[] =
    "#include <metal_stdlib>\n"
    "kernel void sputter_self_test(device uint *out [[buffer(0)]]) { *out = 7; }\n";

enum { UNTOUCHED = 1, DISPATCHED = 7, FILL_BYTE = 9, FILLED = 0x09090909, ERROR_CODE = 8 };

typedef struct { id queue, pipeline, buffer; } Bench;

// How a command buffer ended, as a program can tell.
typedef struct { NSUInteger status, code; } Ending;

typedef struct {
    uint32_t dispatched, filled;
    Ending waited, handled;
} Outcome;

static Ending ending_of(id commands) {
    id error = get(commands, "error");
    return (Ending){get_number(commands, "status"), error ? get_number(error, "code") : 0};
}

typedef struct {
    Block block;
    Ending *ending;
} Handler;

static void handle(Handler *handler, id commands) { *handler->ending = ending_of(commands); }

// Runs a dispatch and then a copy, which each write a word, under a fate.
static Outcome run(const Bench *bench, sputter_fate fate) {
    POOL;
    Outcome outcome = {0};
    const sputter_fate *before = rehearsal;
    id commands = get(bench->queue, "commandBuffer");
    id compute = commands ? get(commands, "computeCommandEncoder") : NULL;
    if (!compute) return outcome;
    rehearsal = &fate;
    uint32_t *words = SEND(uint32_t *)(bench->buffer, SELECTOR("contents"));
    words[0] = words[1] = UNTOUCHED;

    const MTLSize one = {1, 1, 1};
    SEND(void, id)(compute, SELECTOR("setComputePipelineState:"), bench->pipeline);
    SEND(void, id, NSUInteger, NSUInteger)(compute, SELECTOR("setBuffer:offset:atIndex:"), bench->buffer, 0, 0);
    SEND(void, MTLSize, MTLSize)(compute, SELECTOR("dispatchThreadgroups:threadsPerThreadgroup:"), one, one);
    tell(compute, "endEncoding");
    id blit = get(commands, "blitCommandEncoder");
    if (blit) {
        SEND(void, id, NSRange, uint8_t)(blit, SELECTOR("fillBuffer:range:value:"), bench->buffer, (NSRange){4, 4}, FILL_BYTE);
        tell(blit, "endEncoding");
    }

    static const BlockDescriptor descriptor = {0, sizeof(Handler)};
    Handler handler = {{runtime.stack_block_class, 0, 0, (IMP)handle, &descriptor}, &outcome.handled};
    SEND(void, Handler *)(commands, SELECTOR("addCompletedHandler:"), &handler);
    tell(commands, "commit");
    tell(commands, "waitUntilCompleted"); // and for the handler
    outcome.waited = ending_of(commands);
    outcome.dispatched = words[0], outcome.filled = words[1];
    rehearsal = before;
    return outcome;
}

static bool ended(Ending ending, NSUInteger status, NSUInteger code) { return ending.status == status && ending.code == code; }

static bool is_clean(Outcome o) { return ended(o.waited, StatusCompleted, 0) && o.dispatched == DISPATCHED && o.filled == FILLED; }

static id new_buffer(id device) {
    const NSUInteger shared = 0;
    return SEND(id, NSUInteger, NSUInteger)(device, SELECTOR("newBufferWithLength:options:"), 8, shared);
}

static id new_pipeline(id device) {
    id error = NULL;
    id library = SEND(id, id, id, id *)(device, SELECTOR("newLibraryWithSource:options:error:"), string(source), NULL, &error);
    id function = library ? SEND(id, id)(library, SELECTOR("newFunctionWithName:"), string("sputter_self_test")) : NULL;
    id pipeline = function ? SEND(id, id, id *)(device, SELECTOR("newComputePipelineStateWithFunction:error:"), function, &error) : NULL;
    release(function);
    release(library);
    return pipeline;
}

static const char *try_faults(id device, const Bench *bench, char *abilities) {
    static const sputter_fate fail = {.fail = true, .code = ERROR_CODE, .text = "self-test"};
    if (!bench->queue || !bench->pipeline || !bench->buffer) return "Metal gave no queue, pipeline or buffer";
    if (!is_clean(run(bench, (sputter_fate){0}))) return "with no fault, the GPU did not run a dispatch and a copy";
    if (!function_of(bench->pipeline)) return "a pipeline was made unseen";

    Outcome failed = run(bench, fail);
    if (failed.dispatched != UNTOUCHED) return "a dispatch could not be withheld";
    if (failed.filled != UNTOUCHED) return "a copy could not be withheld";
    if (!ended(failed.waited, StatusError, ERROR_CODE)) return "a failed command buffer does not report its error";
    if (!ended(failed.handled, StatusError, ERROR_CODE)) return "a completion handler does not see the error";

    if (run(bench, (sputter_fate){.poison = true}).dispatched == UINT32_MAX) strcat(abilities, " poison");
    if (is_clean(run(bench, (sputter_fate){.stall_ms = 1}))) strcat(abilities, " stall");

    rehearsal = &fail;
    id granted = new_buffer(device);
    release(granted);
    return granted ? "an allocation could not be refused" : NULL;
}

const char *self_test(id device, char *abilities) {
    static const sputter_fate clean;
    const char *failure;
    rehearsal = &clean;
    {
        POOL;
        Bench bench = {get(device, "newCommandQueue"), new_pipeline(device), new_buffer(device)};
        failure = try_faults(device, &bench, abilities);
        release(bench.buffer);
        release(bench.pipeline);
        release(bench.queue);
    }
    rehearsal = NULL;
    return failure;
}
