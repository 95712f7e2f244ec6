// Work cannot be taken out of a command buffer, so sputter is asked before the
// first dispatch or copy goes in. One with neither is never counted.
#include "interposer.h"

enum Work { DISPATCH, COPY };
enum { NAMES_SIZE = 2048 };

static void add_name(char *names, id object, const char *property) {
    const char *text = text_of(object, property);
    size_t used = strlen(names);
    if (text && *text) snprintf(names + used, NAMES_SIZE - used, "%s%s", used ? "\t" : "", text);
}

static void ask(Commands *commands, id encoder, enum Work work) {
    POOL;
    char names[NAMES_SIZE] = "";
    add_name(names, function_of(commands->bound.pipeline), "name");
    add_name(names, commands->bound.pipeline, "label");
    add_name(names, encoder, "label");
    add_name(names, commands->buffer, "label");
    if (commands->asked) {
        sputter_more(&commands->fate, names);
    } else if (rehearsal) {
        commands->fate = *rehearsal;
    } else {
        sputter_holding(get_number(get(commands->buffer, "device"), "currentAllocatedSize"));
        commands->fate = work == COPY ? sputter_copy(names) : sputter_submit(names);
    }
    commands->asked = true;
}

static bool may_encode(id encoder, enum Work work) {
    Commands *commands = commands_of(encoder);
    if (!commands) return true;
    if (!commands->asked || commands->fate.watch) ask(commands, encoder, work);
    if (commands->fate.fail || commands->fate.skip) return false;
    if (commands->fate.poison && work == DISPATCH) commands->last = commands->bound, commands->unfenced = true;
    return true;
}

#define WORK(name, work, parameters, arguments) \
    static void name(id self, SEL selector LIST parameters) { \
        ENTER; \
        if (call.outer || may_encode(self, work)) FORWARD(name, arguments); \
    }

typedef NSUInteger N;

WORK(dispatch, DISPATCH, (, MTLSize grid, MTLSize group), (, grid, group))
WORK(dispatch_indirect, DISPATCH, (, id buffer, N offset, MTLSize group), (, buffer, offset, group))
WORK(execute, DISPATCH, (, id commands, NSRange range), (, commands, range))
WORK(execute_indirect, DISPATCH, (, id commands, id range, N offset), (, commands, range, offset))

// The parameters of a copy only pass through, in the order of its selector.
WORK(fill, COPY, (, id a, NSRange b, uint8_t c), (, a, b, c))
WORK(copy_buffer, COPY, (, id a, N b, id c, N d, N e), (, a, b, c, d, e))
WORK(copy_tensor, COPY, (, id a, id b, id c, id d, id e, id f), (, a, b, c, d, e, f))
WORK(copy_texture, COPY, (, id a, id b), (, a, b))
WORK(copy_slices, COPY, (, id a, N b, N c, id d, N e, N f, N g, N h), (, a, b, c, d, e, f, g, h))
WORK(copy_region, COPY, (, id a, N b, N c, MTLOrigin d, MTLSize e, id f, N g, N h, MTLOrigin i), (, a, b, c, d, e, f, g, h, i))
WORK(upload, COPY, (, id a, N b, N c, N d, MTLSize e, id f, N g, N h, MTLOrigin i), (, a, b, c, d, e, f, g, h, i))
WORK(upload_with, COPY, (, id a, N b, N c, N d, MTLSize e, id f, N g, N h, MTLOrigin i, N j), (, a, b, c, d, e, f, g, h, i, j))
WORK(download, COPY, (, id a, N b, N c, MTLOrigin d, MTLSize e, id f, N g, N h, N i), (, a, b, c, d, e, f, g, h, i))
WORK(download_with, COPY, (, id a, N b, N c, MTLOrigin d, MTLSize e, id f, N g, N h, N i, N j), (, a, b, c, d, e, f, g, h, i, j))

static void bind_slot(Arguments *bound, N index, id buffer, N offset) {
    if (index < BUFFER_SLOTS) bound->slots[index] = (struct Binding){buffer, offset};
}

static void move_slot(Arguments *bound, N index, N offset) {
    if (index < BUFFER_SLOTS) bound->slots[index].offset = offset;
}

static void bind_slots(Arguments *bound, NSRange range, const id *buffers, const N *offsets) {
    for (N i = 0; i < range.length; i++) bind_slot(bound, range.location + i, buffers[i], offsets[i]);
}

#define SETTER(name, note, parameters, arguments) \
    static void name(id self, SEL selector LIST parameters) { \
        ENTER; \
        Commands *commands = call.outer ? NULL : commands_of(self); \
        if (commands) { \
            Arguments *bound = &commands->bound; \
            note; \
        } \
        FORWARD(name, arguments); \
    }

SETTER(set_pipeline, bound->pipeline = pipeline, (, id pipeline), (, pipeline))
SETTER(set_bytes, bind_slot(bound, i, NULL, 0), (, const void *bytes, N length, N i), (, bytes, length, i))
SETTER(set_buffer, bind_slot(bound, i, buffer, offset), (, id buffer, N offset, N i), (, buffer, offset, i))
SETTER(set_offset, move_slot(bound, i, offset), (, N offset, N i), (, offset, i))
SETTER(set_buffers, bind_slots(bound, range, buffers, offsets), (, const id *buffers, const N *offsets, NSRange range),
       (, buffers, offsets, range))
SETTER(stride_bytes, bind_slot(bound, i, NULL, 0), (, const void *bytes, N length, N stride, N i), (, bytes, length, stride, i))
SETTER(stride_buffer, bind_slot(bound, i, buffer, offset), (, id buffer, N offset, N stride, N i), (, buffer, offset, stride, i))
SETTER(stride_offset, move_slot(bound, i, offset), (, N offset, N stride, N i), (, offset, stride, i))
SETTER(stride_buffers, bind_slots(bound, range, buffers, offsets),
       (, const id *buffers, const N *offsets, const N *strides, NSRange range), (, buffers, offsets, strides, range))

static void end_encoding(id self, SEL selector) {
    ENTER;
    Commands *commands = commands_of(self);
    if (commands) {
        fence_poison(commands, self);
        set_commands(self, NULL);
    }
    ORIGINAL(end_encoding);
    if (commands) release(commands->buffer);
}

static const Hook compute_hooks[] = {
    {"dispatchThreadgroups:threadsPerThreadgroup:", (IMP)dispatch},
    {"dispatchThreads:threadsPerThreadgroup:", (IMP)dispatch},
    {"dispatchThreadgroupsWithIndirectBuffer:indirectBufferOffset:threadsPerThreadgroup:", (IMP)dispatch_indirect},
    {"executeCommandsInBuffer:withRange:", (IMP)execute},
    {"executeCommandsInBuffer:indirectBuffer:indirectBufferOffset:", (IMP)execute_indirect},
    {"setComputePipelineState:", (IMP)set_pipeline},
    {"setBytes:length:atIndex:", (IMP)set_bytes},
    {"setBuffer:offset:atIndex:", (IMP)set_buffer},
    {"setBufferOffset:atIndex:", (IMP)set_offset},
    {"setBuffers:offsets:withRange:", (IMP)set_buffers},
    {"setBytes:length:attributeStride:atIndex:", (IMP)stride_bytes},
    {"setBuffer:offset:attributeStride:atIndex:", (IMP)stride_buffer},
    {"setBufferOffset:attributeStride:atIndex:", (IMP)stride_offset},
    {"setBuffers:offsets:attributeStrides:withRange:", (IMP)stride_buffers},
    {"endEncoding", (IMP)end_encoding},
    {0},
};

#define FROM_REGION "copyFromTexture:sourceSlice:sourceLevel:sourceOrigin:sourceSize:"
#define FROM_IMAGES "copyFromBuffer:sourceOffset:sourceBytesPerRow:sourceBytesPerImage:sourceSize:"
#define TO_REGION "toTexture:destinationSlice:destinationLevel:destinationOrigin:"
#define TO_IMAGES "toBuffer:destinationOffset:destinationBytesPerRow:destinationBytesPerImage:"

static const Hook blit_hooks[] = {
    {"fillBuffer:range:value:", (IMP)fill},
    {"copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:", (IMP)copy_buffer},
    {"copyFromTensor:sourceOrigin:sourceDimensions:toTensor:destinationOrigin:destinationDimensions:", (IMP)copy_tensor},
    {"copyFromTexture:toTexture:", (IMP)copy_texture},
    {"copyFromTexture:sourceSlice:sourceLevel:toTexture:destinationSlice:destinationLevel:sliceCount:levelCount:", (IMP)copy_slices},
    {FROM_REGION TO_REGION, (IMP)copy_region},
    {FROM_IMAGES TO_REGION, (IMP)upload},
    {FROM_IMAGES TO_REGION "options:", (IMP)upload_with},
    {FROM_REGION TO_IMAGES, (IMP)download},
    {FROM_REGION TO_IMAGES "options:", (IMP)download_with},
    {"endEncoding", (IMP)end_encoding},
    {0},
};

void watch_encoder(id encoder, bool copies) { install(encoder, copies ? blit_hooks : compute_hooks); }
