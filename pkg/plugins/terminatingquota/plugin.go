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
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/quota"
)

const stateKey fwk.StateKey = Name

type plugin struct {
	// lifetime bounds the work that outlasts a cycle.
	lifetime    context.Context
	silentAfter time.Duration
	books       *books
	client      kubernetes.Interface
	nodes       corelisters.NodeLister
	pods        corelisters.PodLister
	nominator   fwk.PodNominator
	// synced is closed once the books hold every pod, node and quota.
	synced chan struct{}
	// scheduling is closed by the first cycle, which only a leader runs.
	scheduling   chan struct{}
	onFirstCycle sync.Once
	// unplaced is a pod that fitted its quotas and has not reached Reserve. Cycles run one at a time.
	unplaced *quota.Request
}

var _ fwk.PreFilterPlugin = (*plugin)(nil)

func newPlugin(ctx context.Context, handle fwk.Handle, silentAfter time.Duration) *plugin {
	core := handle.SharedInformerFactory().Core().V1()
	return &plugin{
		lifetime:    ctx,
		silentAfter: silentAfter,
		books:       newBooks(clock.RealClock{}),
		nodes:       core.Nodes().Lister(),
		pods:        core.Pods().Lister(),
		nominator:   handle,
		synced:      make(chan struct{}),
		scheduling:  make(chan struct{}),
	}
}

// cycle is what PreFilter saw, in the same moment as the sums. A pod that got its
// room from a node's death is therefore kept off that node.
type cycle struct {
	request      quota.Request
	hasQuota     bool
	down, silent quota.NodeSet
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

// PreFilter keeps a pod waiting while it does not fit a quota.
func (p *plugin) PreFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	p.onFirstCycle.Do(func() { close(p.scheduling) })
	select {
	case <-p.synced:
	case <-ctx.Done():
		return nil, fwk.AsStatus(ctx.Err())
	}
	p.holdForNominee(nodes)
	seen, refusals := p.books.check(pod)
	state.Write(stateKey, seen)
	if len(refusals) > 0 {
		return nil, p.keepWaiting(pod, refusals)
	}
	if seen.hasQuota {
		p.unplaced = &seen.request
	}
	if len(seen.down) == 0 {
		return nil, fwk.NewStatus(fwk.Skip) // Filter has nothing to refuse.
	}
	return nil, nil
}

func (p *plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// keepWaiting is unresolvable, as preemption would otherwise kill pods to no end.
func (p *plugin) keepWaiting(pod *corev1.Pod, refusals []quota.Refusal) *fwk.Status {
	p.dropIfGone(pod)
	status := fwk.NewStatus(fwk.UnschedulableAndUnresolvable)
	for _, refusal := range refusals {
		status.AppendReason(refusal.Message)
	}
	return status
}

// dropIfGone follows an entry in the books for a pod whose deletion may have been delivered before it.
func (p *plugin) dropIfGone(pod *corev1.Pod) {
	if current, err := p.pods.Pods(pod.Namespace).Get(pod.Name); err != nil || current.UID != pod.UID {
		p.books.removePod(pod)
	}
}
