// A handler that also frees a slot, or calls back in another way than by a parameter.
final class Runner {
    func predict(completion: @escaping ([Float]) -> Void) {
        inflight.wait()
        let job = queue.makeCommandBuffer()!
        job.addCompletedHandler { _ in // want unanalysed
            completion(self.results())
            self.inflight.signal()
        }
        job.commit()
    }

    func future() -> Future<[Float], Error> {
        Future { promise in
            let job = self.queue.makeCommandBuffer()!
            job.addCompletedHandler { _ in promise(.success(self.results())) } // want unanalysed
            job.commit()
        }
    }

    func stored() {
        let job = queue.makeCommandBuffer()!
        job.addCompletedHandler { _ in self.onFinish?() } // want unanalysed
        job.commit()
    }
}

final class Camera {
    func classify() {
        turn.wait()
        let job = queue.makeCommandBuffer()!
        job.addCompletedHandler { _ in // want unchecked-wait
            self.label = argmax(self.scores.contents())
            self.turn.signal()
        }
        job.commit()
    }

    func makeJob() -> MTLCommandBuffer {
        slots.wait()
        let job = queue.makeCommandBuffer()!
        job.addCompletedHandler { _ in self.slots.signal() }
        return job
    }

    func reserve() { slots.wait() }

    func submit(job: MTLCommandBuffer) {
        job.addCompletedHandler { _ in // want unchecked-wait
            self.label = argmax(self.scores.contents())
            self.inflight.signal()
        }
        job.commit()
    }

    func throttle() { inflight.wait() }
}
