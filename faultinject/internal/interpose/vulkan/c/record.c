// Command buffers are recorded before their fate is known. So the layer notes
// what each holds: its names, its last dispatch and the transfers after that.

#include "layer.h"

struct pool {
    struct object object;
    uint32_t family;
    bool protected;
};

struct commands *commands_of(struct device *d, VkCommandBuffer buffer) { return FIND(d, COMMAND_BUFFER, (uintptr_t)buffer); }

static void clear_commands(struct device *d, void *object) {
    struct commands *c = object;
    clear_names(&c->names);
    clear_effects(c);
    free(c->bound.dynamic_offsets.at);
    free(c->bound.pushed.at);
    free(c->outputs.at);
    free(c->transfers.at);
    memset(&c->bound, 0, sizeof *c - offsetof(struct commands, bound));
}

VkResult hook_CreateCommandPool(VkDevice device, const VkCommandPoolCreateInfo *info, const VkAllocationCallbacks *host, VkCommandPool *out) {
    struct device *d = device_of(device);
    VkResult result = d->next.CreateCommandPool(device, info, host, out);
    if (result != VK_SUCCESS) return result;
    struct pool *pool = TRACK(d, COMMAND_POOL, *out, struct pool, NULL, NULL);
    pool->family = info->queueFamilyIndex;
    pool->protected = info->flags & VK_COMMAND_POOL_CREATE_PROTECTED_BIT;
    return result;
}

DESTROY_HOOK(CommandPool, COMMAND_POOL)

VkResult hook_AllocateCommandBuffers(VkDevice device, const VkCommandBufferAllocateInfo *info, VkCommandBuffer *out) {
    struct device *d = device_of(device);
    VkResult result = d->next.AllocateCommandBuffers(device, info, out);
    struct pool *pool = FIND(d, COMMAND_POOL, info->commandPool);
    for (uint32_t i = 0; result == VK_SUCCESS && i < info->commandBufferCount; i++) {
        struct commands *c = TRACK(d, COMMAND_BUFFER, (uintptr_t)out[i], struct commands, &pool->object, clear_commands);
        c->family = pool->family;
        c->protected = pool->protected;
    }
    return result;
}

void hook_FreeCommandBuffers(VkDevice device, VkCommandPool pool, uint32_t count, const VkCommandBuffer *buffers) {
    struct device *d = device_of(device);
    for (uint32_t i = 0; i < count; i++) FORGET(d, COMMAND_BUFFER, (uintptr_t)buffers[i]);
    d->next.FreeCommandBuffers(device, pool, count, buffers);
}

VkResult hook_BeginCommandBuffer(VkCommandBuffer buffer, const VkCommandBufferBeginInfo *info) {
    struct device *d = device_of(buffer);
    clear_commands(d, commands_of(d, buffer));
    return d->next.BeginCommandBuffer(buffer, info);
}

static void start_dispatch(struct commands *c, const char *opaque) {
    c->dispatches = true;
    c->opaque = opaque;
    c->outputs.count = c->transfers.count = 0;
}

void hook_CmdExecuteCommands(VkCommandBuffer buffer, uint32_t count, const VkCommandBuffer *secondaries) {
    struct device *d = device_of(buffer);
    struct commands *c = commands_of(d, buffer);
    for (uint32_t i = 0; i < count; i++) {
        const struct commands *inner = commands_of(d, secondaries[i]);
        add_name(&c->names, inner->object.name);
        EACH(name, inner->names) add_name(&c->names, *name);
        if (inner->dispatches) start_dispatch(c, inner->opaque);
        APPEND_ALL(c->outputs, inner->outputs);
        APPEND_ALL(c->transfers, inner->transfers);
        EACH(effect, inner->effects) add_effect(c, *effect);
    }
    d->next.CmdExecuteCommands(buffer, count, secondaries);
}

void hook_CmdBindPipeline(VkCommandBuffer buffer, VkPipelineBindPoint point, VkPipeline pipeline) {
    struct device *d = device_of(buffer);
    if (point == VK_PIPELINE_BIND_POINT_COMPUTE) commands_of(d, buffer)->bound.pipeline = pipeline;
    d->next.CmdBindPipeline(buffer, point, pipeline);
}

void hook_CmdBindShadersEXT(VkCommandBuffer buffer, uint32_t count, const VkShaderStageFlagBits *stages, const void *shaders) {
    struct device *d = device_of(buffer);
    commands_of(d, buffer)->bound.pipeline = VK_NULL_HANDLE;
    d->next.CmdBindShadersEXT(buffer, count, stages, shaders);
}

void hook_CmdPushConstants(VkCommandBuffer buffer, VkPipelineLayout layout, VkShaderStageFlags stages, uint32_t offset, uint32_t size,
                           const void *values) {
    struct device *d = device_of(buffer);
    if (stages & VK_SHADER_STAGE_COMPUTE_BIT && offset < MOST_CONSTANTS)
        memcpy((char *)commands_of(d, buffer)->bound.constants + offset, values, size < MOST_CONSTANTS - offset ? size : MOST_CONSTANTS - offset);
    d->next.CmdPushConstants(buffer, layout, stages, offset, size, values);
}

// An address has no length. It is taken to reach to the end of its buffer, or to
// the next address among the push constants.
static bool find_address(const struct bindings *bound, uint32_t offset, struct output *out) {
    if (offset % 8 || offset >= MOST_CONSTANTS) return false;
    VkDeviceAddress address = bound->constants[offset / 8], next = UINT64_MAX;
    for (size_t i = 0; i < MOST_CONSTANTS / 8; i++)
        if (bound->constants[i] > address && bound->constants[i] < next) next = bound->constants[i];
    *out = (struct output){.address = address, .pushed.range = next - address};
    return address != 0;
}

static void note_dispatch(struct device *d, VkCommandBuffer buffer) {
    struct commands *c = commands_of(d, buffer);
    const struct pipeline *p = FIND(d, PIPELINE, c->bound.pipeline);
    start_dispatch(c, p ? p->opaque : "the last dispatch runs a shader object");
    if (!p) return;
    add_name(&c->names, p->object.name);
    EACH(name, p->names) add_name(&c->names, *name);
    struct output output;
    EACH(place, p->outputs) if (find_output(d, &c->bound, *place, &output)) APPEND(c->outputs, output);
    EACH(offset, p->addresses) if (find_address(&c->bound, *offset, &output)) APPEND(c->outputs, output);
    if (c->outputs.count < p->outputs.count + p->addresses.count)
        c->opaque = "the last dispatch's buffers were bound in a way that the layer does not follow";
}

void hook_CmdDispatch(VkCommandBuffer buffer, uint32_t x, uint32_t y, uint32_t z) {
    struct device *d = device_of(buffer);
    if (x && y && z) note_dispatch(d, buffer);
    d->next.CmdDispatch(buffer, x, y, z);
}

void hook_CmdDispatchBase(VkCommandBuffer buffer, uint32_t x0, uint32_t y0, uint32_t z0, uint32_t x, uint32_t y, uint32_t z) {
    struct device *d = device_of(buffer);
    if (x && y && z) note_dispatch(d, buffer);
    d->next.CmdDispatchBase(buffer, x0, y0, z0, x, y, z);
}

void hook_CmdDispatchIndirect(VkCommandBuffer buffer, VkBuffer counts, VkDeviceSize offset) {
    struct device *d = device_of(buffer);
    note_dispatch(d, buffer);
    d->next.CmdDispatchIndirect(buffer, counts, offset);
}

void hook_CmdCopyBuffer(VkCommandBuffer buffer, VkBuffer from, VkBuffer to, uint32_t count, const VkBufferCopy *regions) {
    struct device *d = device_of(buffer);
    struct commands *c = commands_of(d, buffer);
    for (const VkBufferCopy *r = regions; r < regions + count; r++) APPEND(c->transfers, {from, to, r->srcOffset, r->dstOffset, r->size});
    d->next.CmdCopyBuffer(buffer, from, to, count, regions);
}

void hook_CmdCopyBuffer2(VkCommandBuffer buffer, const VkCopyBufferInfo2 *info) {
    struct device *d = device_of(buffer);
    struct commands *c = commands_of(d, buffer);
    for (const VkBufferCopy2 *r = info->pRegions; r < info->pRegions + info->regionCount; r++)
        APPEND(c->transfers, {info->srcBuffer, info->dstBuffer, r->srcOffset, r->dstOffset, r->size});
    d->next.CmdCopyBuffer2(buffer, info);
}

void hook_CmdFillBuffer(VkCommandBuffer buffer, VkBuffer to, VkDeviceSize offset, VkDeviceSize size, uint32_t word) {
    struct device *d = device_of(buffer);
    struct commands *c = commands_of(d, buffer);
    APPEND(c->transfers, {.to = to, .to_offset = offset, .size = size == VK_WHOLE_SIZE ? size - offset : size});
    d->next.CmdFillBuffer(buffer, to, offset, size, word);
}

void hook_CmdUpdateBuffer(VkCommandBuffer buffer, VkBuffer to, VkDeviceSize offset, VkDeviceSize size, const void *data) {
    struct device *d = device_of(buffer);
    struct commands *c = commands_of(d, buffer);
    APPEND(c->transfers, {.to = to, .to_offset = offset, .size = size});
    d->next.CmdUpdateBuffer(buffer, to, offset, size, data);
}
