package plan

import (
	"context"
	"errors"
	"sync"
	"time"

	"lifeboat.dev/lifeboat/internal/apicall"
)

// outage notes when the API server was last reached again after it had been away.
type outage struct {
	mu          sync.Mutex
	ongoing     bool
	lastSuccess time.Time
	ended       time.Time
}

// observe takes a live read. One that got no answer shows an outage, unless another succeeded meanwhile.
func (o *outage) observe(err error, began, now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case err == nil && o.ongoing:
		o.ongoing, o.lastSuccess, o.ended = false, now, now
	case err == nil:
		o.lastSuccess = now
	case apicall.Unanswered(err) && !errors.Is(err, context.Canceled) && !o.lastSuccess.After(began):
		o.ongoing = true
	}
}

func (o *outage) end(now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ongoing, o.ended = false, now
}

func (o *outage) endedAt() time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.ended
}
