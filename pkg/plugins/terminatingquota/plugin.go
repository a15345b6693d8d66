package terminatingquota

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/clock"

	"lifeboat.dev/lifeboat/internal/ledger"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

const stateKey fwk.StateKey = Name

type plugin struct {
	books  *books
	client kubernetes.Interface
	nodes  corelisters.NodeLister
	// synced is closed once the books hold every pod, node and quota.
	synced chan struct{}
	// scheduling is closed by the first cycle, which only a leader runs.
	scheduling   chan struct{}
	onFirstCycle sync.Once
}

var (
	_ fwk.PreFilterPlugin = (*plugin)(nil)
	_ fwk.ReservePlugin   = (*plugin)(nil)
)

func newPlugin(handle fwk.Handle, silentAfter time.Duration, clock clock.Clock) *plugin {
	return &plugin{
		books:      newBooks(silentAfter, clock),
		client:     handle.ClientSet(),
		nodes:      handle.SharedInformerFactory().Core().V1().Nodes().Lister(),
		synced:     make(chan struct{}),
		scheduling: make(chan struct{}),
	}
}

// cycle is what PreFilter saw, in the same moment as the sums. A pod that got its
// room from a node's death is therefore kept off that node.
type cycle struct {
	request      ledger.Request
	down, silent ledger.NodeSet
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
func (p *plugin) PreFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	p.onFirstCycle.Do(func() { close(p.scheduling) })
	select {
	case <-p.synced:
	case <-ctx.Done():
		return nil, fwk.AsStatus(ctx.Err())
	}
	seen, refusals := p.books.check(pod)
	state.Write(stateKey, seen)
	switch {
	case len(refusals) > 0:
		return nil, waitForQuota(refusals)
	case len(seen.down) == 0:
		return nil, fwk.NewStatus(fwk.Skip) // Filter has nothing to refuse.
	}
	return nil, nil
}

func (p *plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// Reserve checks again and charges the pod, in one step.
func (p *plugin) Reserve(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	seen, status := readCycle(state)
	if status != nil {
		return status
	}
	if p.refusesNode(ctx, pod, node) {
		// An error, so that the pod is tried again without waiting for an event.
		return fwk.AsStatus(fmt.Errorf("node %s has just gone down", node))
	}
	if refusals := p.books.reserve(seen.request, node); len(refusals) > 0 {
		return waitForQuota(refusals)
	}
	return nil
}

// Unreserve gives back a pod's room. A binding whose answer was lost may have
// taken place all the same, so it asks first.
func (p *plugin) Unreserve(ctx context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) {
	if !p.books.isAssumed(pod) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	current, err := p.client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	if err == nil && current.UID == pod.UID && current.Spec.NodeName != "" && !verdict.IsFinished(current) {
		return // The informer will confirm it.
	}
	p.books.forget(pod)
}

// waitForQuota is unresolvable, as preemption would otherwise kill pods to no end.
func waitForQuota(refusals []ledger.Refusal) *fwk.Status {
	status := fwk.NewStatus(fwk.UnschedulableAndUnresolvable)
	for _, refusal := range refusals {
		status.AppendReason(refusal.Message)
	}
	return status
}
