package cluster

import (
	"slices"
	"sync"
)

// outputLimit bounds what is kept of a stream, so that a long soak does not
// fill memory with logs.
const outputLimit = 32 << 20

// output is a buffer that can be read while a process writes to it.
type output struct {
	mu   sync.Mutex
	data []byte
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.data) > outputLimit {
		o.data = slices.Clone(o.data[outputLimit/2:])
	}
	o.data = append(o.data, data...)
	return len(data), nil
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.data)
}
