// A small Metal program in C. It squares four numbers, copies them out, and hears
// of the end in a completion handler. Words on the command line vary it:
//
//   careless   the handler does not look at the status
//   event      it also waits for a shared event, which a failure must signal
//   heap       its buffers come from a heap
//   later      its pipeline arrives in a completion handler
//   all        its device comes from MTLCopyAllDevices
//   empty      it first commits a command buffer with no work
//   abandon    it first encodes a command buffer, and drops it
//   timed      it says if the command buffer took a tenth of a second
//
// squares.swift is the same for a Mac. Two more words are for the stand-in alone:
//
//   metal4         it also makes a Metal 4 queue
//   seal SELECTOR  that method cannot be replaced
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

typedef void *id;
typedef unsigned long N;
typedef struct { N width, height, depth; } Size;

void objc_msgSend(void);
void *sel_registerName(const char *), *objc_autoreleasePoolPush(void), objc_autoreleasePoolPop(void *);
id objc_getClass(const char *), MTLCreateSystemDefaultDevice(void), MTLCopyAllDevices(void);
void standin_seal(const char *);
extern void *_NSConcreteStackBlock[32];

static void (*const volatile message)(void) = objc_msgSend;
#define SEND(result, types, object, name, ...) ((result(*) types)message)(object, sel_registerName(name), ##__VA_ARGS__)

static id get(id object, const char *name) { return SEND(id, (id, id), object, name); }
static id string(const char *text) { return SEND(id, (id, id, const char *), objc_getClass("NSString"), "stringWithUTF8String:", text); }

// What this program owns, until it exits.
static id owned[16];
static int owned_count;
static id own(id object) { return object ? owned[owned_count++] = object : NULL; }

static char **words;

static bool has(const char *word) {
    char **w = words;
    while (*w && strcmp(*w, word) != 0) w++;
    return *w != NULL;
}

typedef struct {
    void *isa;
    int flags, reserved;
    void (*invoke)(void);
    const N *descriptor;
} Block;

static const N descriptor[] = {0, sizeof(Block)};
#define BLOCK(function) (&(Block){_NSConcreteStackBlock, 0, 0, (void (*)(void))function, descriptor})

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t posted = PTHREAD_COND_INITIALIZER;
static int posts;

static void post(void) {
    pthread_mutex_lock(&lock);
    posts++;
    pthread_cond_signal(&posted);
    pthread_mutex_unlock(&lock);
}

static void await(void) {
    pthread_mutex_lock(&lock);
    while (posts == 0) pthread_cond_wait(&posted, &lock);
    posts--;
    pthread_mutex_unlock(&lock);
}

static id pipeline;
static bool failed;

static void on_pipeline(Block *block, id made, id error) {
    pipeline = get(made, "retain");
    post();
}

static void on_completed(Block *block, id commands) {
    if (!has("careless") && (N)get(commands, "status") != 4) {
        id error = get(commands, "error");
        fprintf(stderr, "%s code %ld: %s\n", (char *)get(get(error, "domain"), "UTF8String"), (long)get(error, "code"),
                (char *)get(get(error, "localizedDescription"), "UTF8String"));
        failed = true;
    }
    post();
}

static const char source[] =
    "#include <metal_stdlib>\n"
    "kernel void square(device const uint *in [[buffer(0)]], device uint *out [[buffer(1)]],\n"
    "                   uint i [[thread_position_in_grid]]) { out[i] = in[i] * in[i]; }\n";

static void make_pipeline(id device) {
    id error;
    id library = own(SEND(id, (id, id, id, id, id *), device, "newLibraryWithSource:options:error:", string(source), NULL, &error));
    id function = own(SEND(id, (id, id, id), library, "newFunctionWithName:", string("square")));
    if (has("later")) {
        SEND(void, (id, id, id, Block *), device, "newComputePipelineStateWithFunction:completionHandler:", function, BLOCK(on_pipeline));
        await();
    } else {
        pipeline = SEND(id, (id, id, id, id *), device, "newComputePipelineStateWithFunction:error:", function, &error);
    }
    own(pipeline);
}

static id make_heap(id device) {
    id spec = own(get(objc_getClass("MTLHeapDescriptor"), "new"));
    SEND(void, (id, id, N), spec, "setSize:", 1 << 16);
    SEND(void, (id, id, N), spec, "setStorageMode:", 0);
    SEND(void, (id, id, N), spec, "setHazardTrackingMode:", 2);
    return own(SEND(id, (id, id, id), device, "newHeapWithDescriptor:", spec));
}

static id encode(id queue, id in, id out, id copy) {
    id commands = get(queue, "commandBufferWithUnretainedReferences");
    SEND(void, (id, id, id), commands, "setLabel:", string("the only step"));
    id compute = get(commands, "computeCommandEncoder");
    SEND(void, (id, id, id), compute, "setComputePipelineState:", pipeline);
    SEND(void, (id, id, id, N, N), compute, "setBuffer:offset:atIndex:", in, 0, 0);
    SEND(void, (id, id, id, N, N), compute, "setBuffer:offset:atIndex:", out, 0, 1);
    SEND(void, (id, id, Size, Size), compute, "dispatchThreadgroups:threadsPerThreadgroup:", (Size){1, 1, 1}, (Size){4, 1, 1});
    get(compute, "endEncoding");
    id blit = get(commands, "blitCommandEncoder");
    SEND(void, (id, id, id, N, id, N, N), blit, "copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:", out, 0, copy, 0, 16);
    get(blit, "endEncoding");
    return commands;
}

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

static int run(void) {
    static const uint32_t numbers[] = {1, 2, 3, 4};
    id device = has("all") ? SEND(id, (id, id, N), own(MTLCopyAllDevices()), "objectAtIndex:", 0) : own(MTLCreateSystemDefaultDevice());
    id queue = own(get(device, "newCommandQueue"));
    if (has("metal4")) own(get(device, "newMTL4CommandQueue"));
    make_pipeline(device);

    id maker = has("heap") ? make_heap(device) : device;
    id in = own(SEND(id, (id, id, const void *, N, N), device, "newBufferWithBytes:length:options:", numbers, 16, 0));
    id out = maker ? own(SEND(id, (id, id, N, N), maker, "newBufferWithLength:options:", 16, 0)) : NULL;
    id copy = own(SEND(id, (id, id, N, N), device, "newBufferWithLength:options:", 16, 0));
    if (!in || !out || !copy) return fputs("no buffer\n", stderr), 1;
    uint32_t *input = get(in, "contents"), *result = memset(get(copy, "contents"), 0, 16);

    if (has("empty")) get(get(queue, "commandBuffer"), "commit");
    if (has("abandon")) encode(queue, in, out, copy);
    id commands = encode(queue, in, out, copy), event = has("event") ? own(get(device, "newSharedEvent")) : NULL;
    if (event) SEND(void, (id, id, id, uint64_t), commands, "encodeSignalEvent:value:", event, 1);
    SEND(void, (id, id, Block *), commands, "addCompletedHandler:", BLOCK(on_completed));
    double start = now();
    get(commands, "commit");
    await();
    if (has("timed") && now() - start >= 0.1) puts("slow");
    get(commands, "waitUntilCompleted"); // cb-unchecked: the handler has the status, and this is so that it has returned
    if (event) printf("event %lu\n", (N)get(event, "signaledValue"));
    for (int i = 0; i < 4 && !failed; i++) printf("%u:%x%c", input[i], result[i], i < 3 ? ' ' : '\n');
    return failed;
}

int main(int argc, char **argv) {
    words = argv;
    if (has("seal")) standin_seal(argv[argc - 1]);
    void *pool = objc_autoreleasePoolPush();
    int status = run();
    objc_autoreleasePoolPop(pool);
    while (owned_count > 0) get(owned[--owned_count], "release");
    return status;
}
