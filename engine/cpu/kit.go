package cpu

// slabSize is the most memory that a device takes from its kit. A page of it costs
// nothing until it is written.
const slabSize = 64 << 20

// A kit is the working memory of a device that has a [Memo]. A search opens a device
// for each case, so one that closes leaves its kit to the next.
type kit struct {
	recaller
	retired []*commandBuffer
	// slab is handed out from its start, and taken back all at once.
	slab  []byte
	taken int
}

// take returns zeros that last until the device is closed, or nil if there is no room.
func (k *kit) take(size int) []byte {
	const cacheLine = 64
	if size > len(k.slab)-k.taken {
		return nil
	}
	memory := k.slab[k.taken:][:size:size]
	k.taken += (size + cacheLine - 1) &^ (cacheLine - 1)
	clear(memory)
	return memory
}

// join readies the kit for a device.
func (k *kit) join(p *processor) {
	if k.executor == nil || k.set != p.set || k.pool.Workers() != p.threads {
		e := newExecutor(p.set, p.threads)
		k.recaller = recaller{executor: e, byLayer: &recaller{executor: e}}
	}
	k.closed, k.taken = &p.closed, 0
	for _, cb := range k.retired {
		cb.owner = p
	}
	p.kit, p.retired, k.retired = k, k.retired, nil
}

// leave takes the kit back from a device that is closed, and ends its goroutines.
func (k *kit) leave(p *processor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kit, p.retired, k.retired = nil, nil, p.retired
	if p.threads > 1 {
		k.pool.Close()
		k.executor = nil
	}
}
