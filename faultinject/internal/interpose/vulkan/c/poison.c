// poison: a command buffer that fills what another's last dispatch wrote.
//
// It runs after the whole of that other, whose later transfers may have copied
// the result elsewhere, or overwritten it. Following those leaves memory as if
// the dispatch itself had written the poison.

#include "layer.h"

struct span {
    VkBuffer buffer;
    VkDeviceSize from, to;
};

// No two spans in a list overlap.
typedef LIST(struct span) spans;

static VkDeviceSize least(VkDeviceSize a, VkDeviceSize b) { return a < b ? a : b; }
static VkDeviceSize most(VkDeviceSize a, VkDeviceSize b) { return a > b ? a : b; }

static void remove_span(spans *all, struct span gone) {
    spans left = {0};
    EACH(s, *all) {
        if (s->buffer != gone.buffer) {
            APPEND(left, *s);
            continue;
        }
        if (s->from < gone.from) APPEND(left, {s->buffer, s->from, least(s->to, gone.from)});
        if (s->to > gone.to) APPEND(left, {s->buffer, most(s->from, gone.to), s->to});
    }
    free(all->at);
    *all = left;
}

static void follow(spans *poisoned, const struct transfer *t) {
    spans copied = {0};
    EACH(s, *poisoned) {
        VkDeviceSize from = most(s->from, t->from_offset), to = least(s->to, t->from_offset + t->size);
        if (s->buffer == t->from && from < to) APPEND(copied, {t->to, from - t->from_offset + t->to_offset, to - t->from_offset + t->to_offset});
    }
    remove_span(poisoned, (struct span){t->to, t->to_offset, t->to_offset + t->size});
    APPEND_ALL(*poisoned, copied);
    free(copied.at);
}

static const char *find_poisoned(struct device *d, const struct commands *c, spans *poisoned) {
    if (c->opaque) return c->opaque;
    EACH(output, c->outputs) {
        VkDescriptorBufferInfo info = resolve_output(d, output);
        const struct buffer *buffer = FIND(d, BUFFER, info.buffer);
        if (!buffer && output->address) return "the last dispatch writes to an address that is in no buffer that the layer knows";
        if (!buffer || info.offset >= buffer->size) continue; // a descriptor may be left empty if it goes unused
        if (!buffer->fillable) return "the last dispatch writes to a buffer that cannot take a transfer";
        struct span written = {info.buffer, info.offset, info.offset + least(info.range, buffer->size - info.offset)};
        remove_span(poisoned, written);
        APPEND(*poisoned, written);
    }
    EACH(transfer, c->transfers) follow(poisoned, transfer);

    // A fill is of whole words.
    size_t kept = 0;
    EACH(s, *poisoned) {
        struct span words = {s->buffer, (s->from + 3) / 4 * 4, s->to / 4 * 4};
        if (words.from < words.to) poisoned->at[kept++] = words;
    }
    poisoned->count = kept;
    return kept ? NULL : "the last dispatch leaves nothing in any buffer";
}

static bool record_fills(struct device *d, VkCommandBuffer own, const spans *poisoned) {
    if (!own) return false;
    full_barrier(d, own);
    EACH(s, *poisoned) d->next.CmdFillBuffer(own, s->buffer, s->from, s->to - s->from, 0xffffffff);
    full_barrier(d, own);
    return d->next.EndCommandBuffer(own) == VK_SUCCESS;
}

const char *make_poison(struct device *d, struct queue *q, const struct commands *c, VkCommandBuffer *out) {
    spans poisoned = {0};
    const char *obstacle = find_poisoned(d, c, &poisoned);
    if (!obstacle && !record_fills(d, *out = begin_own(d, q, c->family), &poisoned)) obstacle = NO_COMMAND_BUFFER;
    free(poisoned.at);
    return obstacle;
}
