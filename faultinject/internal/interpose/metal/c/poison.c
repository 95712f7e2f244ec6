// Metal can tell which of a kernel's buffers it may write, but not which bytes.
// So each is filled from its offset to the next argument in it, or to its end.
#include "interposer.h"

enum { PipelineOptionBindingInfo = 1, BindingTypeBuffer = 0, BindingAccessReadOnly = 0 };

// Which slots a kernel uses and may write, a bit for each.
typedef struct { uint32_t used, written; } Slots;

static Slots reflect(id device, id function) {
    id reflection = NULL, error = NULL;
    release(SEND(id, id, NSUInteger, id *, id *)(device, SELECTOR("newComputePipelineStateWithFunction:options:reflection:error:"),
                                                 function, PipelineOptionBindingInfo, &reflection, &error));
    Slots slots = {0};
    // bindings is from macOS 13.
    if (!reflection || !SEND(bool, SEL)(reflection, SELECTOR("respondsToSelector:"), SELECTOR("bindings"))) return slots;
    id bindings = get(reflection, "bindings");
    for (NSUInteger i = 0; i < get_number(bindings, "count"); i++) {
        id binding = item(bindings, i);
        NSUInteger index = get_number(binding, "index");
        if (get_number(binding, "type") != BindingTypeBuffer || index >= BUFFER_SLOTS || !SEND(bool)(binding, SELECTOR("isUsed"))) continue;
        slots.used |= 1u << index;
        if (get_number(binding, "access") != BindingAccessReadOnly) slots.written |= 1u << index;
    }
    return slots;
}

// On macOS a fill starts and ends on a multiple of 4.
static NSRange extent(const Arguments *arguments, uint32_t used, struct Binding of) {
    NSUInteger start = (of.offset + 3) / 4 * 4, end = get_number(of.buffer, "length");
    for (int i = 0; i < BUFFER_SLOTS; i++) {
        struct Binding other = arguments->slots[i];
        if (used >> i & 1 && other.buffer == of.buffer && other.offset > of.offset && other.offset < end) end = other.offset;
    }
    return (NSRange){start, end > start ? (end - start) / 4 * 4 : 0};
}

// Metal orders encoders by itself only for buffers whose hazards it tracks.
void fence_poison(Commands *commands, id encoder) {
    if (!commands->unfenced) return;
    commands->unfenced = false;
    if (!commands->fence) commands->fence = get(get(commands->buffer, "device"), "newFence");
    if (commands->fence) SEND(void, id)(encoder, SELECTOR("updateFence:"), commands->fence);
}

void flush_poison(Commands *commands) {
    if (!commands || !commands->last.pipeline) return;
    POOL;
    Arguments *last = &commands->last;
    id function = function_of(last->pipeline);
    last->pipeline = NULL;
    if (!function || !commands->fence) return;
    Slots slots = reflect(get(commands->buffer, "device"), function);
    id blit = slots.written ? get(commands->buffer, "blitCommandEncoder") : NULL;
    if (!blit) return;
    SEND(void, id)(blit, SELECTOR("waitForFence:"), commands->fence);
    for (int i = 0; i < BUFFER_SLOTS; i++) {
        struct Binding target = last->slots[i];
        NSRange range = slots.written >> i & 1 && target.buffer ? extent(last, slots.used, target) : (NSRange){0};
        if (range.length == 0) continue;
        SEND(void, id, NSRange, uint8_t)(blit, SELECTOR("fillBuffer:range:value:"), target.buffer, range, 0xff);
        commands->poisoned = true;
    }
    tell(blit, "endEncoding");
}
