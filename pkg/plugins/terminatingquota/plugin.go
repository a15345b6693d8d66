package terminatingquota

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"lifeboat.dev/lifeboat/internal/quota"
)

const stateKey fwk.StateKey = Name

type plugin struct {
	// lifetime bounds the work that outlasts a cycle.
	lifetime    context.Context
	silentAfter time.Duration
	cache       *quota.Cache
	client      kubernetes.Interface
	nodes       corelisters.NodeLister
	pods        corelisters.PodLister
	nominator   fwk.PodNominator
	// synced is closed once the cache has every pod, node and quota.
	synced <-chan struct{}
	// scheduling is closed by the first cycle, which only a leader runs.
	scheduling   chan struct{}
	onFirstCycle sync.Once
	// unplaced is a pod that fitted its quotas and has not reached Reserve. Cycles run one at a time.
	unplaced *quota.Request
}

var _ fwk.PreFilterPlugin = (*plugin)(nil)

// cycle is the state that PreFilter leaves for the later extension points.
type cycle struct{ quota.Snapshot }

func (c *cycle) Clone() fwk.StateData { return c }

func readCycle(state fwk.CycleState) (*cycle, *fwk.Status) {
	data, err := state.Read(stateKey)
	if err != nil {
		return nil, fwk.AsStatus(fmt.Errorf("%s must be enabled under multiPoint: %w", Name, err))
	}
	return data.(*cycle), nil
}

func (p *plugin) Name() string { return Name }

// PreFilter keeps a pod waiting while it does not fit a quota.
func (p *plugin) PreFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	p.onFirstCycle.Do(func() { close(p.scheduling) })
	select {
	case <-p.synced:
	case <-ctx.Done():
		return nil, fwk.AsStatus(ctx.Err())
	}
	p.chargeNominee(nodes)
	seen, refusals := p.cache.Check(pod)
	state.Write(stateKey, &cycle{seen})
	if len(refusals) > 0 {
		return nil, p.keepWaiting(pod, refusals)
	}
	if seen.HasQuota {
		p.unplaced = seen.Request
	}
	if len(seen.Down) == 0 {
		return nil, fwk.NewStatus(fwk.Skip) // Filter has nothing to refuse.
	}
	return nil, nil
}

func (p *plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// keepWaiting returns the status for a refused pod. It is unresolvable, because
// preemption would otherwise kill pods without making room in the quota.
func (p *plugin) keepWaiting(pod *corev1.Pod, refusals []quota.Refusal) *fwk.Status {
	p.dropIfGone(pod)
	status := fwk.NewStatus(fwk.UnschedulableAndUnresolvable)
	for _, refusal := range refusals {
		status.AppendReason(refusal.Message)
	}
	return status
}

// dropIfGone is called after a pod was added to the cache. If the pod's deletion
// was delivered before that, no later event would remove it.
func (p *plugin) dropIfGone(pod *corev1.Pod) {
	if current, err := p.pods.Pods(pod.Namespace).Get(pod.Name); err != nil || current.UID != pod.UID {
		p.cache.RemovePod(pod)
	}
}
