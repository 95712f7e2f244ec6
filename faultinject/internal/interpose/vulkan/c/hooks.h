// The commands that the layer replaces or calls, without their "vk". Each list
// takes a macro to apply to them. A name stands for its KHR alias too.

#define DEVICE_HOOKS(X)                                                                         \
    /* layer.c */                                                                               \
    X(GetDeviceProcAddr) X(DestroyDevice)                                                       \
    /* memory.c */                                                                              \
    X(AllocateMemory) X(FreeMemory) X(CreateBuffer) X(DestroyBuffer) X(GetBufferDeviceAddress)  \
    /* submit.c */                                                                              \
    X(QueueSubmit) X(QueueSubmit2)                                                              \
    /* loss.c */                                                                                \
    X(QueueWaitIdle) X(DeviceWaitIdle) X(WaitForFences) X(WaitSemaphores) X(GetFenceStatus)     \
    X(GetSemaphoreCounterValue) X(GetEventStatus) X(GetQueryPoolResults) X(QueueBindSparse)     \
    X(QueuePresentKHR) X(AcquireNextImageKHR) X(AcquireNextImage2KHR) X(CreateSwapchainKHR)     \
    X(CreateSharedSwapchainsKHR) X(GetSwapchainStatusKHR) X(GetSwapchainCounterEXT)             \
    X(WaitForPresentKHR) X(GetRefreshCycleDurationGOOGLE) X(GetPastPresentationTimingGOOGLE)    \
    /* timeline.c */                                                                            \
    X(CreateSemaphore) X(DestroySemaphore) X(SignalSemaphore)                                   \
    /* shader.c */                                                                              \
    X(CreateShaderModule) X(DestroyShaderModule) X(CreateComputePipelines) X(DestroyPipeline)   \
    /* descriptors.c */                                                                         \
    X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout) X(CreatePipelineLayout)          \
    X(DestroyPipelineLayout) X(AllocateDescriptorSets) X(FreeDescriptorSets)                    \
    X(ResetDescriptorPool) X(DestroyDescriptorPool) X(UpdateDescriptorSets)                     \
    X(CreateDescriptorUpdateTemplate) X(DestroyDescriptorUpdateTemplate)                        \
    X(UpdateDescriptorSetWithTemplate) X(CmdBindDescriptorSets)                                 \
    /* record.c */                                                                              \
    X(CreateCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers) X(FreeCommandBuffers)  \
    X(BeginCommandBuffer) X(CmdExecuteCommands) X(CmdBindPipeline) X(CmdDispatch)               \
    X(CmdDispatchBase) X(CmdDispatchIndirect) X(CmdCopyBuffer) X(CmdCopyBuffer2)                \
    X(CmdFillBuffer) X(CmdUpdateBuffer) X(CmdPushConstants)                                     \
    /* skip.c */                                                                                \
    X(CmdSetEvent) X(CmdSetEvent2) X(CmdResetEvent) X(CmdResetEvent2) X(CmdPipelineBarrier)     \
    X(CmdPipelineBarrier2) X(CmdWaitEvents) X(CmdWaitEvents2) X(CmdResetQueryPool)              \
    X(CmdWriteTimestamp) X(CmdWriteTimestamp2) X(CmdEndQuery) X(CmdBeginRenderPass)             \
    X(CmdBeginRenderPass2)

// These belong to an instance extension, so the loader asks the instance for them.
#define DEBUG_HOOKS(X)                                                                          \
    X(SetDebugUtilsObjectNameEXT) X(CmdBeginDebugUtilsLabelEXT) X(CmdEndDebugUtilsLabelEXT)     \
    X(CmdInsertDebugUtilsLabelEXT) X(QueueBeginDebugUtilsLabelEXT) X(QueueEndDebugUtilsLabelEXT)

// These are newer than the oldest headers that the layer builds with, so each
// comes with its type.
#define NEWER_HOOKS(X)                                                                          \
    X(CmdPushDescriptorSet, PFN_vkCmdPushDescriptorSetKHR)                                      \
    X(CmdPushDescriptorSetWithTemplate, PFN_vkCmdPushDescriptorSetWithTemplateKHR)              \
    X(CmdBindDescriptorSets2, record_with_info) X(CmdPushDescriptorSet2, record_with_info)      \
    X(CmdPushDescriptorSetWithTemplate2, record_with_info) X(CmdBindShadersEXT, bind_shaders)   \
    X(CmdPushConstants2, record_with_info) X(WaitForPresent2KHR, wait_for_present)              \
    X(GetPastPresentationTimingEXT, get_timing)

typedef void(VKAPI_PTR *record_with_info)(VkCommandBuffer, const void *);
typedef void(VKAPI_PTR *bind_shaders)(VkCommandBuffer, uint32_t, const VkShaderStageFlagBits *, const void *);
typedef VkResult(VKAPI_PTR *wait_for_present)(VkDevice, VkSwapchainKHR, const void *);
typedef VkResult(VKAPI_PTR *get_timing)(VkDevice, const void *, void *);

#define DEVICE_CALLS(X) X(EndCommandBuffer) X(CmdBeginQuery)
