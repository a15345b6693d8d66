package quota

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/quota/ledger"
)

// ErrBindingWithdrawn is wrapped by the errors of bindings that failed their last check. Their pods only need another cycle.
var ErrBindingWithdrawn = errors.New("the binding was withdrawn")

// CheckBinding is called with a reserved pod's latest version, just before its binding is sent.
func (c *Cache) CheckBinding(pod *corev1.Pod) error {
	c.lock()
	defer c.unlock()
	if err := c.ledger.CheckBinding(pod); err != nil {
		return fmt.Errorf("%w: %w", ErrBindingWithdrawn, err)
	}
	return nil
}

// WithdrawBinding keeps a reserved pod charged until its next cycle begins, or Forget
// is called with the request that it returns. That is nil if the pod has lost its room.
func (c *Cache) WithdrawBinding(pod *corev1.Pod) *ledger.Request {
	c.lock()
	defer c.unlock()
	return c.ledger.WithdrawBinding(pod)
}

// Hold keeps a reserved pod charged until Release, as its binding's outcome is unknown.
func (c *Cache) Hold(pod *corev1.Pod) {
	c.lock()
	defer c.unlock()
	c.ledger.Hold(pod)
}

// IsHeld reports whether a pod has a hold to release.
func (c *Cache) IsHeld(pod *corev1.Pod) bool {
	c.lock()
	defer c.unlock()
	return c.ledger.IsHeld(pod)
}

// Release undoes one Hold.
func (c *Cache) Release(pod *corev1.Pod) {
	c.lock()
	defer c.unlock()
	c.ledger.Release(pod)
}
