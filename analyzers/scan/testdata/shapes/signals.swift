// The waits that are not waitUntilCompleted.
import Metal

func semaphoreAlone(job: MTLCommandBuffer) -> Float {
    let done = DispatchSemaphore(value: 0)
    job.addCompletedHandler { _ in done.signal() }
    job.commit()
    done.wait() // want unchecked-wait
    return out.contents().load(as: Float.self)
}

func semaphoreThenStatus(job: MTLCommandBuffer) throws -> Float {
    let done = DispatchSemaphore(value: 0)
    job.addCompletedHandler { _ in done.signal() }
    job.commit()
    guard done.wait(timeout: .now() + 5) == .success else { throw GPUError.timeout } // want ok
    if let error = job.error { throw error }
    return out.contents().load(as: Float.self)
}

func timeoutIsNoCheck(job: MTLCommandBuffer) throws {
    let done = DispatchSemaphore(value: 0)
    job.addCompletedHandler { _ in done.signal() }
    job.commit()
    if done.wait(timeout: .now() + 5) == .timedOut { throw GPUError.timeout } // want unchecked-wait
}

func keptAndTested(job: MTLCommandBuffer) throws {
    let done = DispatchSemaphore(value: 0)
    var failure: Error?
    job.addCompletedHandler { ended in
        failure = ended.error
        done.signal()
    }
    job.commit()
    done.wait() // want ok
    if let failure { throw failure }
}

func keptAndForgotten(job: MTLCommandBuffer) -> Float {
    let done = DispatchSemaphore(value: 0)
    var failed = false
    job.addCompletedHandler { ended in
        defer { done.signal() }
        if ended.status == .error { failed = true }
    }
    job.commit()
    done.wait() // want ineffective-check
    return out.contents().load(as: Float.self)
}

func keptInABox(job: MTLCommandBuffer) throws {
    let done = DispatchSemaphore(value: 0)
    let box = Locked<Error?>(nil)
    job.addCompletedHandler { ended in
        box.withLock { $0 = ended.error }
        done.signal()
    }
    job.commit()
    done.wait() // want ok
    if let error = box.value { throw error }
}

func handlerOnlyLogs(job: MTLCommandBuffer) {
    job.addCompletedHandler { if let error = $0.error { print(error) } }
    job.commit()
    job.waitUntilCompleted() // want ineffective-check
}

func describe(_ job: MTLCommandBuffer) {
    guard let error = job.error else { return }
    print(error)
}

func helperOnlyLogs(job: MTLCommandBuffer) -> Int {
    job.waitUntilCompleted() // want ineffective-check
    describe(job)
    return 1
}

func groupOfMany() throws {
    let group = DispatchGroup()
    var jobs: [MTLCommandBuffer] = []
    for _ in 0..<4 {
        let job = queue.makeCommandBuffer()!
        group.enter()
        job.addCompletedHandler { _ in group.leave() }
        job.commit()
        jobs.append(job)
    }
    group.wait() // want ok
    for job in jobs where job.status != .completed { throw GPUError.failed }
}

func condition(job: MTLCommandBuffer) -> Int {
    let changed = NSCondition()
    var ended = false
    job.addCompletedHandler { _ in changed.lock(); ended = true; changed.signal(); changed.unlock() }
    job.commit()
    while !ended { changed.wait() } // want unchecked-wait
    return 1
}

func resumesWhatever(job: MTLCommandBuffer) async -> Float {
    await withCheckedContinuation { next in // want unchecked-wait
        job.addCompletedHandler { _ in next.resume() }
        job.commit()
    }
    return out.contents().load(as: Float.self)
}

func resumesThrowing(job: MTLCommandBuffer) async throws {
    try await withCheckedThrowingContinuation { (next: CheckedContinuation<Void, Error>) in // want ok
        job.addCompletedHandler { @Sendable ended in
            if let error = ended.error { next.resume(throwing: error) } else { next.resume() }
        }
        job.commit()
    }
}

func triesIt(job: MTLCommandBuffer) async {
    try? await resumesThrowing(job: job) // want dropped-verdict
}

func logsAndResumes(job: MTLCommandBuffer) async -> Float {
    return await withUnsafeContinuation { next in // want ineffective-check
        job.addCompletedHandler { ended in
            if ended.status == .error { print("failed") }
            next.resume(returning: out.contents().load(as: Float.self))
        }
        job.commit()
    }
}

func resumesWithTheStatus(job: MTLCommandBuffer) async throws {
    let status = await withCheckedContinuation { next in // want ok
        job.addCompletedHandler { next.resume(returning: $0.status) }
        job.commit()
    }
    guard status == .completed else { throw GPUError.failed }
}

func dropsTheStatus(job: MTLCommandBuffer) async {
    _ = await withCheckedContinuation { next in // want dropped-verdict
        job.addCompletedHandler { next.resume(returning: $0.status) }
        job.commit()
    }
}

func sharedEvent(job: MTLCommandBuffer) throws -> Float {
    job.encodeSignalEvent(event, value: 1)
    job.commit()
    guard event.wait(untilSignaledValue: 1, timeoutMS: 1000) else { throw GPUError.timeout } // want unchecked-wait
    return out.contents().load(as: Float.self)
}

func sharedEventThenStatus(job: MTLCommandBuffer) throws {
    job.encodeSignalEvent(event, value: 1)
    job.commit()
    event.wait(untilSignaledValue: 1, timeoutMS: 1000) // want ok
    if job.status == .error { throw GPUError.failed }
}

func listener(job: MTLCommandBuffer) async -> Int {
    job.encodeSignalEvent(event, value: 1)
    job.commit()
    await withCheckedContinuation { next in // want unchecked-wait
        event.notify(listener, atValue: 1) { _, _ in next.resume() }
    }
    return 1
}

func eventFromElsewhere() {
    event.wait(untilSignaledValue: 1, timeoutMS: 1000) // want unanalysed
}

func feedbackIgnored(job: MTL4CommandBuffer) {
    let done = DispatchSemaphore(value: 0)
    let options = MTL4CommitOptions()
    options.addFeedbackHandler { _ in done.signal() }
    queue.commit([job], options: options)
    done.wait() // want unchecked-wait
}

func feedbackKept(job: MTL4CommandBuffer) throws {
    nonisolated(unsafe) var failure: Error?
    let options = MTL4CommitOptions()
    options.addFeedbackHandler { failure = $0.error }
    queue.commit([job], options: options)
    queue.signalEvent(event, value: 1)
    event.wait(untilSignaledValue: 1, timeoutMS: 1000) // want ok
    if let failure { throw failure }
}

func noFeedback(job: MTL4CommandBuffer) {
    queue.commit([job])
    queue.signalEvent(event, value: 1)
    while event.signaledValue < 1 {} // want unchecked-wait
}

func pollsPastAFailure(job: MTLCommandBuffer) -> Float {
    job.commit()
    while job.status.rawValue < MTLCommandBufferStatus.completed.rawValue { usleep(10) } // want unchecked-wait
    return out.contents().load(as: Float.self)
}

func pollsForEver(job: MTLCommandBuffer) {
    job.commit()
    repeat { usleep(10) } while job.status != .completed // want ineffective-check
}

func pollsThenTests(job: MTLCommandBuffer) throws {
    job.commit()
    while job.status != .completed && job.status != .error { sched_yield() } // want ok
    if let error = job.error { throw error }
}

func testsAsItPolls(job: MTLCommandBuffer) async throws {
    job.commit()
    while job.status != .completed { // want ok
        if job.status == .error { throw GPUError.failed }
        await Task.yield()
    }
}

func breaksEitherWay(job: MTLCommandBuffer) -> Int {
    job.commit()
    while true { // want unchecked-wait
        if job.status == .completed || job.status == .error { break }
    }
    return 1
}

func notMetal(task: URLSessionTask, lock: DispatchSemaphore) {
    while task.status != .completed { usleep(10) }
    lock.wait()
    transaction.commit()
}

func sleepsInstead(job: MTLCommandBuffer) {
    job.commit()
    Thread.sleep(forTimeInterval: 1) // want unanalysed
}

func callsBack(job: MTLCommandBuffer, then: @escaping () -> Void) {
    job.addCompletedHandler { _ in then() } // want unanalysed
    job.commit()
}

func callsBackWithTheError(job: MTLCommandBuffer, then: @escaping (Error?) -> Void) {
    job.addCompletedHandler { then($0.error) } // want ok
    job.commit()
}

func readsInTheHandler(job: MTLCommandBuffer) {
    job.addCompletedHandler { _ in show(out.contents()) } // want unchecked-wait
    job.commit()
}

final class Stepper {
    func start(job: MTLCommandBuffer) {
        job.addCompletedHandler { [self] _ in stepped.signal() }
        job.commit()
    }

    func result() -> Float {
        stepped.wait() // want unchecked-wait
        return out.contents().load(as: Float.self)
    }

    func nextBuffer() -> MTLCommandBuffer? {
        stepped.wait()
        return queue.makeCommandBuffer()
    }

    func reap() {
        while true {
            guard let job = pending.first, job.status == .completed else { return }
            pending.removeFirst()
        }
    }

    func storesAndReads(job: MTLCommandBuffer) -> Float {
        job.addCompletedHandler { self.failure = $0.error }
        job.commit()
        job.waitUntilCompleted() // want ineffective-check
        return out.contents().load(as: Float.self)
    }

    private func waitUntilCompleted(_ job: MTLCommandBuffer) {
        job.waitUntilCompleted()
    }

    func viaTheNamesake(job: MTLCommandBuffer) throws {
        waitUntilCompleted(job) // want ok
        if let error = job.error { throw error }
    }
}

func timeoutInAVariable(job: MTLCommandBuffer) throws {
    let done = DispatchSemaphore(value: 0)
    job.addCompletedHandler { _ in done.signal() }
    job.commit()
    let result = done.wait(timeout: .now() + 1) // want ok
    if result == .timedOut { return }
    if let error = job.error { throw error }
}

func finishedBuffer() -> MTLCommandBuffer {
    let job = queue.makeCommandBuffer()!
    job.commit()
    job.waitUntilCompleted()
    return job
}

func asksTheBufferItIsGiven() throws {
    let job = finishedBuffer() // want ok
    if let error = job.error { throw error }
    let other = finishedBuffer() // want unchecked-wait
    print(other.gpuEndTime)
}
