package terminatingquota

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"lifeboat.dev/lifeboat/internal/quota"
	"lifeboat.dev/lifeboat/internal/quota/ledger"
	"lifeboat.dev/lifeboat/internal/quota/profile"
)

const stateKey fwk.StateKey = Name

type plugin struct {
	// lifetime bounds the work that outlasts a cycle.
	lifetime    context.Context
	silentAfter time.Duration
	cache       *quota.Cache
	clients     clients
	nodes       corelisters.NodeLister
	pods        corelisters.PodLister
	nominator   fwk.PodNominator
	// profiles are those that have the plugin. The map is complete before the informers start.
	profiles map[string]framework.Framework
	// roles returns the plugin's role in each of those profiles. It must not be called before the informers start.
	roles func() map[string]profile.Role
	// synced is closed once the cache has every pod, node and quota.
	synced <-chan struct{}
	// scheduling is closed by the first cycle, which only a leader runs.
	scheduling   chan struct{}
	onFirstCycle sync.Once
	// last is the latest scheduling cycle. Cycles run one at a time.
	last lastCycle
}

var (
	_ fwk.PreEnqueuePlugin = (*plugin)(nil)
	_ fwk.PreFilterPlugin  = (*plugin)(nil)
)

// cycle is the state that PreFilter leaves for the later extension points. Its clones are the same object.
type cycle struct {
	quota.Snapshot
	// reserved is the request that the last Reserve has charged.
	reserved *ledger.Request
	// leftToOtherBinder is set once Bind has passed the pod on to the next Bind plugin.
	leftToOtherBinder bool
	// sparedSilent is set if preemption has passed over a silent node, and allowSilent if it no longer does.
	sparedSilent, allowSilent atomic.Bool
}

func (c *cycle) Clone() fwk.StateData { return c }

func readCycle(state fwk.CycleState) (*cycle, *fwk.Status) {
	data, err := state.Read(stateKey)
	if err != nil {
		return nil, fwk.AsStatus(fmt.Errorf("%s must be enabled under multiPoint: %w", Name, err))
	}
	return data.(*cycle), nil
}

func (p *plugin) Name() string { return Name }

// PreEnqueue keeps a pod out of the scheduling queue while it does not fit a
// quota. Such a pod takes no cycle, and the scheduler writes nothing for it.
func (p *plugin) PreEnqueue(_ context.Context, pod *corev1.Pod) *fwk.Status {
	if len(pod.Spec.SchedulingGates) > 0 {
		return nil // The pod is not asking for room yet, and its condition says so.
	}
	// The cache's handlers do not need the queue's lock, which is held here.
	select {
	case <-p.synced:
	case <-p.lifetime.Done():
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the scheduler is stopping")
	}
	if refusals := p.cache.Enqueue(pod); len(refusals) > 0 {
		return p.keepWaiting(pod, refusals)
	}
	p.dropIfGone(pod)
	return nil
}

// PreFilter refuses a pod whose room has been taken while it was in the queue.
func (p *plugin) PreFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	p.onFirstCycle.Do(func() {
		close(p.scheduling)
		p.roles() // It logs the profiles in which Bind will never be called.
	})
	select {
	case <-p.synced:
	case <-ctx.Done():
		return nil, fwk.AsStatus(ctx.Err())
	}
	p.chargeNominees(state, nodes)
	seen, refusals := p.cache.Admit(pod)
	state.Write(stateKey, &cycle{Snapshot: seen})
	if len(refusals) > 0 {
		return nil, p.keepWaiting(pod, refusals)
	}
	if seen.HasQuota {
		p.last.unreserved = append(p.last.unreserved, seen.Request)
	}
	if len(seen.Down)+len(seen.Silent) == 0 {
		return nil, fwk.NewStatus(fwk.Skip) // Filter has nothing to refuse.
	}
	return nil, nil
}

// IsWaiting tells lifeboat-scheduler whether a quota has refused a pod since it last fitted in a cycle.
func (p *plugin) IsWaiting(pod *corev1.Pod) bool { return p.cache.StateOf(pod).IsWaiting() }

// MarkUnschedulable is for lifeboat-scheduler to call when a cycle has found no node for a pod. It
// returns false if the pod is to wait for quota, and not to be marked Unschedulable.
func (p *plugin) MarkUnschedulable(pod *corev1.Pod) bool {
	defer p.dropIfGone(pod)
	return p.cache.MarkUnschedulable(pod)
}

// keepWaiting returns the status for a refused pod. It is unresolvable, because
// preemption would otherwise kill pods without making room in the quota.
func (p *plugin) keepWaiting(pod *corev1.Pod, refusals []ledger.Refusal) *fwk.Status {
	p.dropIfGone(pod)
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, ledger.Message(refusals))
}

// dropIfGone is called after an unbound pod was added to the cache. If the pod's
// deletion was delivered before that, no later event would remove it.
func (p *plugin) dropIfGone(pod *corev1.Pod) {
	if current := p.cachedPod(pod); current == nil || current.DeletionTimestamp != nil && current.Spec.NodeName == "" {
		p.cache.Drop(pod)
	}
}
