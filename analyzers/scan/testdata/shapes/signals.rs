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

fn ash_ignored(device: &Device) -> VkResult<()> {
    unsafe { device.queue_wait_idle(queue).unwrap_or_default() }; // want dropped-verdict
    unsafe { device.queue_wait_idle(queue) }.unwrap_or_else(|e| eprintln!("{e}")); // want ineffective-check
    unsafe { device.queue_wait_idle(queue) }.unwrap_or_else(|e| { warn!("{e}"); exit(1) }); // want ok
    unsafe { device.queue_wait_idle(queue) }.unwrap(); // want ok
    unsafe { device.queue_wait_idle(queue) }?; // want ok
    unsafe { device.queue_wait_idle(queue) }.ok(); // want dropped-verdict
    if let Err(e) = unsafe { device.device_wait_idle() } { // want ineffective-check
        log::error!("{e}");
    }
    match unsafe { device.device_wait_idle() } { // want ok
        Ok(()) => Ok(()),
        Err(e) => Err(e),
    }
}
