package cpu

// maxSlab is the most memory that a device takes from its kit.
const maxSlab = 64 << 20

// A kit is the working memory of a device that has a [Memo]. A search opens a device
// for each case, so one that closes leaves its kit to the next.
type kit struct {
	recaller
	retired []*commandBuffer
	// slab is handed out from its start, and taken back all at once. asked counts
	// what did not fit too, so that the next slab can be large enough.
	slab  []byte
	asked int
}

// take returns zeros that last until the device is closed, or nil if there is no room.
func (k *kit) take(size int) []byte {
	const cacheLine = 64
	from := k.asked
	if k.asked += (size + cacheLine - 1) &^ (cacheLine - 1); k.asked > len(k.slab) {
		return nil
	}
	memory := k.slab[from : from+size : from+size]
	clear(memory)
	return memory
}

// adopt readies the kit for a device.
func (k *kit) adopt(p *processor) {
	if want := min(k.asked, maxSlab); want > len(k.slab) {
		k.slab = make([]byte, min(2*want, maxSlab))
	}
	k.asked = 0
	if k.executor == nil || k.set != p.set || k.pool.Workers() != p.threads {
		k.executor = newExecutor(p.set, p.threads)
	}
	k.closed = &p.closed
	for _, cb := range k.retired {
		cb.owner = p
	}
	p.kit, p.retired, k.retired = k, k.retired, nil
}

// leave takes the kit back from a device that is closed, and ends its goroutines.
func (k *kit) leave(p *processor) {
	p.kit, p.retired, k.retired = nil, nil, p.retired
	if p.threads > 1 {
		k.pool.Close()
		k.executor = nil
	}
}
