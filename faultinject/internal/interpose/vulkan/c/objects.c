// What the layer knows of each handle, and the names that kernel= matches.

#include "layer.h"

#include <search.h>

void *must(void *allocated) {
    if (allocated) return allocated;
    sputter_broken("the Vulkan layer ran out of host memory");
    abort();
}

void *duplicate(const void *original, size_t size) { return size ? memcpy(must(malloc(size)), original, size) : NULL; }

static int compare(const void *left, const void *right) {
    const struct object *a = left, *b = right;
    if (a->handle != b->handle) return a->handle < b->handle ? -1 : 1;
    return (int)a->type - (int)b->type;
}

void *find_object(struct device *d, VkObjectType type, uint64_t handle) {
    pthread_mutex_lock(&d->objects_lock);
    struct object **node = tfind(&(struct object){.type = type, .handle = handle}, &d->objects, compare);
    struct object *found = node ? *node : NULL;
    pthread_mutex_unlock(&d->objects_lock);
    return found;
}

// track_object makes a zeroed record, which goes when its parent or the device does.
void *track_object(struct device *d, struct object head, size_t size, struct object *parent) {
    struct object *object = must(calloc(1, size));
    *object = head;
    pthread_mutex_lock(&d->objects_lock);
    struct object **node = must(tsearch(object, &d->objects, compare));
    *node = object;
    if (!parent) parent = d->root;
    if (parent) {
        object->sibling = parent->children;
        if (object->sibling) object->sibling->link = &object->sibling;
        object->link = &parent->children;
        parent->children = object;
    }
    pthread_mutex_unlock(&d->objects_lock);
    return object;
}

void forget_object(struct device *d, struct object *object) {
    if (!object) return;
    while (object->children) forget_object(d, object->children);
    pthread_mutex_lock(&d->objects_lock);
    tdelete(object, &d->objects, compare);
    if (object->link) *object->link = object->sibling;
    if (object->sibling) object->sibling->link = object->link;
    pthread_mutex_unlock(&d->objects_lock);
    if (object->release) object->release(d, object);
    free(object->name);
    free(object);
}

void add_name(strings *names, const char *name) {
    if (!name || !*name) return;
    EACH(known, *names) if (strcmp(*known, name) == 0) return;
    APPEND(*names, must(strdup(name)));
}

void clear_names(strings *names) {
    EACH(name, *names) free(*name);
    free(names->at);
    *names = (strings){0};
}

VkResult hook_SetDebugUtilsObjectNameEXT(VkDevice device, const VkDebugUtilsObjectNameInfoEXT *info) {
    struct device *d = device_of(device);
    struct object *object = find_object(d, info->objectType, info->objectHandle);
    if (object) {
        free(object->name);
        object->name = info->pObjectName ? must(strdup(info->pObjectName)) : NULL;
    }
    return d->next.SetDebugUtilsObjectNameEXT(device, info);
}

void hook_CmdBeginDebugUtilsLabelEXT(VkCommandBuffer buffer, const VkDebugUtilsLabelEXT *label) {
    struct device *d = device_of(buffer);
    struct commands *c = commands_of(d, buffer);
    add_name(&c->names, label->pLabelName);
    add_effect(c, (struct effect){.kind = OPEN_LABEL});
    d->next.CmdBeginDebugUtilsLabelEXT(buffer, label);
}

void hook_CmdEndDebugUtilsLabelEXT(VkCommandBuffer buffer) {
    struct device *d = device_of(buffer);
    add_effect(commands_of(d, buffer), (struct effect){.kind = CLOSE_LABEL});
    d->next.CmdEndDebugUtilsLabelEXT(buffer);
}

void hook_CmdInsertDebugUtilsLabelEXT(VkCommandBuffer buffer, const VkDebugUtilsLabelEXT *label) {
    struct device *d = device_of(buffer);
    add_name(&commands_of(d, buffer)->names, label->pLabelName);
    d->next.CmdInsertDebugUtilsLabelEXT(buffer, label);
}

void hook_QueueBeginDebugUtilsLabelEXT(VkQueue queue, const VkDebugUtilsLabelEXT *label) {
    struct device *d = device_of(queue);
    struct queue *q = queue_of(d, queue);
    APPEND(q->labels, must(strdup(label->pLabelName)));
    enter_queue(d);
    d->next.QueueBeginDebugUtilsLabelEXT(queue, label);
    leave_queue(d);
}

void hook_QueueEndDebugUtilsLabelEXT(VkQueue queue) {
    struct device *d = device_of(queue);
    struct queue *q = queue_of(d, queue);
    if (q->labels.count) free(q->labels.at[--q->labels.count]);
    enter_queue(d);
    d->next.QueueEndDebugUtilsLabelEXT(queue);
    leave_queue(d);
}
