int semaphore(id<MTLCommandBuffer> job) {
    dispatch_semaphore_t done = dispatch_semaphore_create(0);
    [job addCompletedHandler:^(id<MTLCommandBuffer> ended) {
        if (ended.error) NSLog(@"%@", ended.error);
        dispatch_semaphore_signal(done);
    }];
    [job commit];
    dispatch_semaphore_wait(done, DISPATCH_TIME_FOREVER); // want ineffective-check
    return 0;
}

int kept(id<MTLCommandBuffer> job) {
    __block NSError *failure;
    dispatch_group_t group = dispatch_group_create();
    [job addCompletedHandler:^(id<MTLCommandBuffer> ended) {
        failure = ended.error;
        dispatch_group_leave(group);
    }];
    [job commit];
    dispatch_group_wait(group, DISPATCH_TIME_FOREVER); // want ok
    return failure ? -1 : 0;
}

bool promised(MTL::CommandBuffer *job) {
    std::promise<bool> promise;
    auto answer = promise.get_future();
    job->addCompletedHandler([&](MTL::CommandBuffer *ended) { promise.set_value(ended->error() == nullptr); });
    job->commit();
    return answer.get(); // want ok
}

int condition(MTL::CommandBuffer *job) {
    std::condition_variable changed;
    bool ended = false;
    job->addCompletedHandler([&](MTL::CommandBuffer *) { ended = true; changed.notify_one(); });
    job->commit();
    std::unique_lock<std::mutex> lock(mutex);
    changed.wait(lock, [&] { return ended; }); // want unchecked-wait
    return 0;
}

int event(id<MTLCommandBuffer> job, id<MTLSharedEvent> reached) {
    [job encodeSignalEvent:reached value:1];
    [job commit];
    if (![reached waitUntilSignaledValue:1 timeoutMS:100]) return -1; // want unchecked-wait
    return 0;
}

int polled(id<MTLCommandBuffer> job) {
    [job commit];
    while ([job status] < MTLCommandBufferStatusCompleted); // want ok
    return job.status == MTLCommandBufferStatusCompleted ? 0 : -1;
}

int performed(id job) {
    [job performSelector:@selector(waitUntilCompleted)]; // want unchecked-wait
    return 0;
}

#define FINISH(job) \
    [job commit]; \
    [job waitUntilCompleted]

int continued(id job) {
    FINISH(job); // want unchecked-wait
    return 0;
}

static void waitUntilCompleted(MTL::CommandBuffer *job) { job->waitUntilCompleted(); }

int namesake(MTL::CommandBuffer *job) {
    waitUntilCompleted(job); // want ok
    return job->error() != nullptr;
}

int flag(MTL::CommandBuffer *job) {
    std::atomic<bool> ended{false};
    job->addCompletedHandler([&](MTL::CommandBuffer *) { ended.store(true); });
    job->commit();
    while (!ended.load()) {} // want unchecked-wait
    return 0;
}
