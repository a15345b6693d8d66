// Package terminatingquota is the scheduler plugin TerminatingAwareQuota. It
// enforces SchedulingQuotas, which can leave terminating pods out of their sums,
// keeps pods off nodes that are down, and chooses silent nodes last.
package terminatingquota

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
)

const (
	// Name is the plugin's name in a scheduler's configuration. Enable it under multiPoint.
	Name = "TerminatingAwareQuota"
	// Weight is a score weight at which a silent node loses to every other, whatever the stock plugins say.
	Weight = 100
)

// NewFactory returns the factory for one scheduler. Its profiles share one ledger,
// so that they cannot both spend the same room.
//
// Only the leader writes status, and the framework does not tell plugins who that
// is. Close leading when this replica starts to schedule. If it is nil, the first
// pod that the plugin sees is taken as the sign.
func NewFactory(leading <-chan struct{}) func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) {
	var shared *plugin
	return func(ctx context.Context, object runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		silentAfter, err := decodeArgs(object)
		switch {
		case err != nil:
			return nil, fmt.Errorf("invalid arguments: %w", err)
		case shared == nil:
			p := newPlugin(ctx, handle, silentAfter)
			if err := p.start(ctx, handle, leading); err != nil {
				return nil, err
			}
			shared = p
		case shared.silentAfter != silentAfter:
			return nil, errors.New("invalid arguments: args.silentAfter must be the same in every profile")
		}
		return shared, nil
	}
}
