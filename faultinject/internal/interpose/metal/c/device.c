#include "interposer.h"

static bool may_allocate(NSUInteger size) { return rehearsal ? !rehearsal->fail : sputter_alloc(size); }

#define ALLOCATION(name, parameters, arguments) \
    static id name(id self, SEL selector LIST parameters) { \
        ENTER; \
        return call.outer || may_allocate(length) ? FORWARD(name, arguments) : NULL; \
    }

ALLOCATION(new_buffer, (, NSUInteger length, NSUInteger options), (, length, options))
ALLOCATION(new_placed_buffer, (, NSUInteger length, NSUInteger options, NSUInteger place), (, length, options, place))
ALLOCATION(new_filled_buffer, (, const void *bytes, NSUInteger length, NSUInteger options), (, bytes, length, options))
ALLOCATION(new_lent_buffer, (, void *bytes, NSUInteger length, NSUInteger options, void *deallocator),
           (, bytes, length, options, deallocator))

static const Hook heap_hooks[] = {
    {"newBufferWithLength:options:", (IMP)new_buffer},
    {"newBufferWithLength:options:offset:", (IMP)new_placed_buffer},
    {0},
};

static id new_heap(id self, SEL selector, id descriptor) {
    ENTER;
    if (call.outer) return ORIGINAL(new_heap, descriptor);
    id heap = may_allocate(get_number(descriptor, "size")) ? ORIGINAL(new_heap, descriptor) : NULL;
    if (heap) install(heap, heap_hooks);
    return heap;
}

#define QUEUE(name, parameters, arguments) \
    static id name(id self, SEL selector LIST parameters) { \
        ENTER; \
        id queue = FORWARD(name, arguments); \
        if (queue && !call.outer) watch_queue(queue); \
        return queue; \
    }

QUEUE(new_queue, (), ())
QUEUE(new_queue_of, (, NSUInteger count), (, count))
QUEUE(new_described_queue, (, id descriptor), (, descriptor))

#define METAL_4 "work on a Metal 4 command queue"
UNCOVERED(new_queue_4, METAL_4, (), ())
UNCOVERED(new_described_queue_4, METAL_4, (, id descriptor, id *error), (, descriptor, error))
UNCOVERED(new_io_queue, "loads on a Metal IO command queue", (, id descriptor, id *error), (, descriptor, error))

// A pipeline does not know its function, which has the name that kernel= matches.
static const char function_key;

id function_of(id pipeline) { return pipeline ? runtime.objc_getAssociatedObject(pipeline, &function_key) : NULL; }

static id made_from(id function, id pipeline) {
    if (pipeline) runtime.objc_setAssociatedObject(pipeline, &function_key, function, OBJC_ASSOCIATION_RETAIN_NONATOMIC);
    return pipeline;
}

#define PIPELINE(name, function, parameters, arguments) \
    static id name(id self, SEL selector LIST parameters) { \
        ENTER; \
        return call.outer ? FORWARD(name, arguments) : made_from(function, FORWARD(name, arguments)); \
    }

PIPELINE(new_pipeline, from, (, id from, id *error), (, from, error))
PIPELINE(new_reflected_pipeline, from, (, id from, NSUInteger options, id *reflection, id *error),
         (, from, options, reflection, error))
PIPELINE(new_described_pipeline, get(from, "computeFunction"), (, id from, NSUInteger options, id *reflection, id *error),
         (, from, options, reflection, error))

// A Relay is a block that stands before the program's completion handler, and is called once.
typedef struct {
    Block block;
    Block *handler;
    id function;
} Relay;

static Relay relay_to(Block *handler, id function, IMP invoke) {
    static const BlockDescriptor descriptor = {0, sizeof(Relay)};
    Block block = {runtime.stack_block_class, 0, 0, invoke, &descriptor};
    return (Relay){block, runtime._Block_copy(handler), function ? get(function, "retain") : NULL};
}

#define RELAY(name, parameters, arguments) \
    static void name(Relay *relay, id pipeline LIST parameters) { \
        Block *handler = relay->handler; \
        ((void (*)(Block *, id LIST parameters))handler->invoke)(handler, made_from(relay->function, pipeline) LIST arguments); \
        release(relay->function); \
        runtime._Block_release(handler); \
    }

RELAY(relay_pipeline, (, id error), (, error))
RELAY(relay_reflection, (, id reflection, id error), (, reflection, error))

#define LATER_PIPELINE(name, function, invoke, parameters, arguments) \
    static void name(id self, SEL selector LIST parameters) { \
        ENTER; \
        Relay relay; \
        if (!call.outer && handler) relay = relay_to(handler, function, (IMP)invoke), handler = &relay.block; \
        FORWARD(name, arguments); \
    }

LATER_PIPELINE(later_pipeline, from, relay_pipeline, (, id from, Block *handler), (, from, handler))
LATER_PIPELINE(later_reflected_pipeline, from, relay_reflection, (, id from, NSUInteger options, Block *handler),
               (, from, options, handler))
LATER_PIPELINE(later_described_pipeline, get(from, "computeFunction"), relay_reflection,
               (, id from, NSUInteger options, Block *handler), (, from, options, handler))

static const Hook device_hooks[] = {
    {"newBufferWithLength:options:", (IMP)new_buffer},
    {"newBufferWithLength:options:placementSparsePageSize:", (IMP)new_placed_buffer},
    {"newBufferWithBytes:length:options:", (IMP)new_filled_buffer},
    {"newBufferWithBytesNoCopy:length:options:deallocator:", (IMP)new_lent_buffer},
    {"newHeapWithDescriptor:", (IMP)new_heap},
    {"newCommandQueue", (IMP)new_queue},
    {"newCommandQueueWithMaxCommandBufferCount:", (IMP)new_queue_of},
    {"newCommandQueueWithDescriptor:", (IMP)new_described_queue},
    {"newMTL4CommandQueue", (IMP)new_queue_4},
    {"newMTL4CommandQueueWithDescriptor:error:", (IMP)new_described_queue_4},
    {"newIOCommandQueueWithDescriptor:error:", (IMP)new_io_queue},
    {"newComputePipelineStateWithFunction:error:", (IMP)new_pipeline},
    {"newComputePipelineStateWithFunction:options:reflection:error:", (IMP)new_reflected_pipeline},
    {"newComputePipelineStateWithDescriptor:options:reflection:error:", (IMP)new_described_pipeline},
    {"newComputePipelineStateWithFunction:completionHandler:", (IMP)later_pipeline},
    {"newComputePipelineStateWithFunction:options:completionHandler:", (IMP)later_reflected_pipeline},
    {"newComputePipelineStateWithDescriptor:options:completionHandler:", (IMP)later_described_pipeline},
    {0},
};

void watch_device(id device) { install(device, device_hooks); }
