// skip: a stand-in for a command buffer, which does none of its work.
//
// It keeps the effects that later work relies on. Without them a wait for an
// event or a query would never end, and the fault would be a hang.

#include "layer.h"

static const VkPipelineStageFlags ALL = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;

// A wait for an event must repeat the dependency that set it, so that is kept whole.
void add_effect(struct commands *c, struct effect e) {
    VkDependencyInfo *info = &e.dependency;
    VkMemoryBarrier2 *memory = duplicate(info->pMemoryBarriers, info->memoryBarrierCount * sizeof *memory);
    VkBufferMemoryBarrier2 *buffers = duplicate(info->pBufferMemoryBarriers, info->bufferMemoryBarrierCount * sizeof *buffers);
    VkImageMemoryBarrier2 *images = duplicate(info->pImageMemoryBarriers, info->imageMemoryBarrierCount * sizeof *images);
    for (uint32_t i = 0; i < info->memoryBarrierCount; i++) memory[i].pNext = NULL;
    for (uint32_t i = 0; i < info->bufferMemoryBarrierCount; i++) buffers[i].pNext = NULL;
    for (uint32_t i = 0; i < info->imageMemoryBarrierCount; i++) images[i].pNext = NULL;
    info->pNext = NULL;
    info->pMemoryBarriers = memory;
    info->pBufferMemoryBarriers = buffers;
    info->pImageMemoryBarriers = images;
    APPEND(c->effects, e);
}

void clear_effects(struct commands *c) {
    EACH(e, c->effects) {
        free((void *)e->dependency.pMemoryBarriers);
        free((void *)e->dependency.pBufferMemoryBarriers);
        free((void *)e->dependency.pImageMemoryBarriers);
    }
    free(c->effects.at);
}

static void replay(struct device *d, VkCommandBuffer own, const struct effect *e) {
    switch (e->kind) {
    case SET_EVENT: d->next.CmdSetEvent(own, e->event, e->stages); break;
    case SET_EVENT_2: d->next.CmdSetEvent2(own, e->event, &e->dependency); break;
    case RESET_EVENT: d->next.CmdResetEvent(own, e->event, ALL); break;
    case TRANSITION: d->next.CmdPipelineBarrier(own, ALL, ALL, 0, 0, NULL, 0, NULL, 1, &e->transition); break;
    case RESET_QUERIES: d->next.CmdResetQueryPool(own, e->pool, e->query, e->count); break;
    case TIMESTAMP: d->next.CmdWriteTimestamp(own, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, e->pool, e->query); break;
    case QUERY:
        d->next.CmdBeginQuery(own, e->pool, e->query, 0);
        d->next.CmdEndQuery(own, e->pool, e->query);
        break;
    case OPEN_LABEL: d->next.CmdBeginDebugUtilsLabelEXT(own, &(VkDebugUtilsLabelEXT){VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, .pLabelName = "skipped"}); break;
    case CLOSE_LABEL: d->next.CmdEndDebugUtilsLabelEXT(own); break;
    }
}

const char *make_stand_in(struct device *d, struct queue *q, const struct commands *c, VkCommandBuffer *out) {
    if (c->renders) return "the submission has a render pass, which changes layouts that the layer does not follow";
    if (!(*out = begin_own(d, q, c->family))) return NO_COMMAND_BUFFER;
    full_barrier(d, *out); // in place of those that ordered earlier work before later
    EACH(effect, c->effects) replay(d, *out, effect);
    return d->next.EndCommandBuffer(*out) == VK_SUCCESS ? NULL : NO_COMMAND_BUFFER;
}

// note adds an effect to a command buffer, and returns its device.
static struct device *note(VkCommandBuffer buffer, struct effect effect) {
    struct device *d = device_of(buffer);
    add_effect(commands_of(d, buffer), effect);
    return d;
}

void hook_CmdSetEvent(VkCommandBuffer buffer, VkEvent event, VkPipelineStageFlags stages) {
    note(buffer, (struct effect){SET_EVENT, event, .stages = stages})->next.CmdSetEvent(buffer, event, stages);
}

void hook_CmdSetEvent2(VkCommandBuffer buffer, VkEvent event, const VkDependencyInfo *info) {
    note(buffer, (struct effect){SET_EVENT_2, event, .dependency = *info})->next.CmdSetEvent2(buffer, event, info);
}

void hook_CmdResetEvent(VkCommandBuffer buffer, VkEvent event, VkPipelineStageFlags stages) {
    note(buffer, (struct effect){RESET_EVENT, .event = event})->next.CmdResetEvent(buffer, event, stages);
}

void hook_CmdResetEvent2(VkCommandBuffer buffer, VkEvent event, VkPipelineStageFlags2 stages) {
    note(buffer, (struct effect){RESET_EVENT, .event = event})->next.CmdResetEvent2(buffer, event, stages);
}

void hook_CmdResetQueryPool(VkCommandBuffer buffer, VkQueryPool pool, uint32_t first, uint32_t count) {
    note(buffer, (struct effect){RESET_QUERIES, .pool = pool, first, count})->next.CmdResetQueryPool(buffer, pool, first, count);
}

void hook_CmdWriteTimestamp(VkCommandBuffer buffer, VkPipelineStageFlagBits stage, VkQueryPool pool, uint32_t query) {
    note(buffer, (struct effect){TIMESTAMP, .pool = pool, .query = query})->next.CmdWriteTimestamp(buffer, stage, pool, query);
}

void hook_CmdWriteTimestamp2(VkCommandBuffer buffer, VkPipelineStageFlags2 stage, VkQueryPool pool, uint32_t query) {
    note(buffer, (struct effect){TIMESTAMP, .pool = pool, .query = query})->next.CmdWriteTimestamp2(buffer, stage, pool, query);
}

void hook_CmdEndQuery(VkCommandBuffer buffer, VkQueryPool pool, uint32_t query) {
    note(buffer, (struct effect){QUERY, .pool = pool, .query = query})->next.CmdEndQuery(buffer, pool, query);
}

// NOTE_TRANSITIONS takes the image barriers of either version.
#define NOTE_TRANSITIONS(buffer, count, barriers)                                                                            \
    for (uint32_t i = 0; i < (count); i++) {                                                                                 \
        __typeof__(barriers) b = &(barriers)[i];                                                                             \
        if (b->oldLayout == b->newLayout) continue;                                                                          \
        note(buffer, (struct effect){TRANSITION, .transition = {VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER, NULL,                \
             VK_ACCESS_MEMORY_WRITE_BIT, VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT, b->oldLayout, b->newLayout, \
             b->srcQueueFamilyIndex, b->dstQueueFamilyIndex, b->image, b->subresourceRange}});                               \
    }

void hook_CmdPipelineBarrier(VkCommandBuffer buffer, VkPipelineStageFlags from, VkPipelineStageFlags to, VkDependencyFlags flags,
                             uint32_t memory_count, const VkMemoryBarrier *memory, uint32_t buffer_count, const VkBufferMemoryBarrier *buffers,
                             uint32_t image_count, const VkImageMemoryBarrier *images) {
    NOTE_TRANSITIONS(buffer, image_count, images)
    device_of(buffer)->next.CmdPipelineBarrier(buffer, from, to, flags, memory_count, memory, buffer_count, buffers, image_count, images);
}

void hook_CmdPipelineBarrier2(VkCommandBuffer buffer, const VkDependencyInfo *info) {
    NOTE_TRANSITIONS(buffer, info->imageMemoryBarrierCount, info->pImageMemoryBarriers)
    device_of(buffer)->next.CmdPipelineBarrier2(buffer, info);
}

void hook_CmdWaitEvents(VkCommandBuffer buffer, uint32_t count, const VkEvent *events, VkPipelineStageFlags from, VkPipelineStageFlags to,
                        uint32_t memory_count, const VkMemoryBarrier *memory, uint32_t buffer_count, const VkBufferMemoryBarrier *buffers,
                        uint32_t image_count, const VkImageMemoryBarrier *images) {
    NOTE_TRANSITIONS(buffer, image_count, images)
    device_of(buffer)->next.CmdWaitEvents(buffer, count, events, from, to, memory_count, memory, buffer_count, buffers, image_count, images);
}

void hook_CmdWaitEvents2(VkCommandBuffer buffer, uint32_t count, const VkEvent *events, const VkDependencyInfo *infos) {
    for (const VkDependencyInfo *info = infos; info < infos + count; info++)
        NOTE_TRANSITIONS(buffer, info->imageMemoryBarrierCount, info->pImageMemoryBarriers)
    device_of(buffer)->next.CmdWaitEvents2(buffer, count, events, infos);
}

void hook_CmdBeginRenderPass(VkCommandBuffer buffer, const VkRenderPassBeginInfo *info, VkSubpassContents contents) {
    struct device *d = device_of(buffer);
    commands_of(d, buffer)->renders = true;
    d->next.CmdBeginRenderPass(buffer, info, contents);
}

void hook_CmdBeginRenderPass2(VkCommandBuffer buffer, const VkRenderPassBeginInfo *info, const VkSubpassBeginInfo *subpass) {
    struct device *d = device_of(buffer);
    commands_of(d, buffer)->renders = true;
    d->next.CmdBeginRenderPass2(buffer, info, subpass);
}
