fn channel(job: &CommandBufferRef) -> Result<(), Failed> {
    let (tx, rx) = mpsc::channel();
    let block = ConcreteBlock::new(move |_: &CommandBufferRef| {
        let _ = tx.send(());
    })
    .copy();
    job.add_completed_handler(&block);
    job.commit();
    rx.recv().unwrap(); // want unchecked-wait
    Ok(())
}

fn channel_with_status(job: &CommandBufferRef) -> Result<(), Failed> {
    let (tx, rx) = mpsc::channel();
    let block = ConcreteBlock::new(move |ended: &CommandBufferRef| {
        let _ = tx.send(ended.status());
    });
    job.add_completed_handler(&block.copy());
    job.commit();
    let status = rx.recv().unwrap(); // want ok
    if status != MTLCommandBufferStatus::Completed {
        return Err(Failed);
    }
    Ok(())
}

fn polled(job: &CommandBufferRef) -> Result<(), Failed> {
    job.commit();
    loop { // want ok
        match job.status() {
            MTLCommandBufferStatus::Completed => return Ok(()),
            MTLCommandBufferStatus::Error => return Err(Failed),
            _ => std::thread::yield_now(),
        }
    }
}

fn ash(device: &Device) -> VkResult<()> {
    unsafe { device.queue_wait_idle(queue)? }; // want ok
    let _ = unsafe { device.device_wait_idle() }; // want dropped-verdict
    Ok(())
}
