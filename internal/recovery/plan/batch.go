package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"lifeboat.dev/lifeboat/internal/apicall"
)

const (
	// nodeMaxAge is the oldest that a read of a node and its Lease may be when a write leaves.
	nodeMaxAge = time.Second
	// sendMargin is the least time that a write is given to leave.
	sendMargin = 200 * time.Millisecond
	// slowRead is how long reading a node and its Lease may take before it counts as slow.
	slowRead = nodeMaxAge / 2
	// podMaxAge and factsMaxAge are for the live reads of pods, and of all else.
	podMaxAge   = time.Second
	factsMaxAge = 5 * time.Second
)

// Batch makes the live reads for the writes that one plan of a node has led to.
// The writes share these reads, so their cost does not grow with the number of pods.
type Batch struct {
	planner *Planner
	ctx     context.Context
	planned *corev1.Node
	pods    []*corev1.Pod

	node recent[nodeReading]
	// slow is set while the API server is too slow for two reads in a row. Only readNode uses it.
	slow bool

	nodePods      recent[[]*corev1.Pod]
	namespaceList recent[[]*corev1.Namespace]
	namespaces    recentByKey[*corev1.Namespace]
	jobs          recentByKey[*batchv1.Job]
	claims        recentByKey[*corev1.PersistentVolumeClaim]
}

type nodeReading struct {
	node  *corev1.Node
	lease *coordinationv1.Lease
	// began is before either read, so that a slow read cannot make the Lease look stale.
	began      time.Time
	validUntil time.Time
}

// NewBatch returns a Batch for writes to those pods of a node. Its reads end with ctx.
func (p *Planner) NewBatch(ctx context.Context, node *corev1.Node, pods []*corev1.Pod) *Batch {
	return &Batch{planner: p, ctx: apicall.WithPriority(ctx, apicall.Urgent), planned: node, pods: pods}
}

func (b *Batch) currentNode(after uint64) (nodeReading, error) {
	clock := b.planner.Clock
	// A write that needs a newer reading first gives the batch's other writes time to need it too.
	if last := b.node.last.Load(); last != nil && last.number <= after {
		gather := min(time.Duration(len(b.pods)-1)*15*time.Millisecond, 300*time.Millisecond)
		apicall.Sleep(b.ctx, gather-clock.Since(last.value.began))
	}
	return b.node.get(b.planner, after, func() (nodeReading, time.Time, error) {
		wasSlow := b.slow
		r, err := b.readNode()
		if err == nil && b.slow && !wasSlow {
			r, err = b.readNode() // One late answer may be out of date, so it is not relied on.
		}
		expires := r.validUntil.Add(-sendMargin)
		if err == nil && !clock.Now().Before(expires) {
			err = fmt.Errorf("reading node %s and its Lease: the answers came too far apart to check the node before a write", b.planned.Name)
		}
		return r, expires, err
	})
}

// readNode counts a reading's age from when its first request left. On an API
// server too slow for that, it reads side by side and counts from the first answer.
func (b *Batch) readNode() (r nodeReading, err error) {
	live, clock := b.planner.Live, b.planner.Clock
	if live.Caller, err = live.Caller.Reserve(b.ctx, 2); err != nil {
		return r, err
	}
	r.began = clock.Now()
	var nodeErr, leaseErr error
	var answered sync.Once
	var firstAnswer time.Time
	var reads sync.WaitGroup
	reads.Go(func() {
		r.node, nodeErr = live.Node(b.ctx, b.planned.Name)
		answered.Do(func() { firstAnswer = clock.Now() })
	})
	if !b.slow {
		if reads.Wait(); nodeErr != nil {
			return r, nodeErr
		}
	}
	r.lease, leaseErr = live.Lease(b.ctx, b.planned.Name)
	answered.Do(func() { firstAnswer = clock.Now() })
	reads.Wait()

	r.validUntil = r.began.Add(nodeMaxAge)
	if b.slow = clock.Since(r.began) > slowRead; b.slow {
		r.validUntil = firstAnswer.Add(nodeMaxAge)
	}
	return r, cmp.Or(nodeErr, leaseErr)
}

// currentPods returns the node's pods, or only the batch's if that is a single one.
func (b *Batch) currentPods(after uint64) ([]*corev1.Pod, error) {
	return b.nodePods.getFor(b.planner, after, podMaxAge, func() ([]*corev1.Pod, error) {
		if len(b.pods) != 1 {
			list, err := b.planner.Live.Pods(b.ctx, b.planned.Name)
			return list.Items, err
		}
		pod, err := b.planner.Live.Pod(b.ctx, b.pods[0].Namespace, b.pods[0].Name)
		if pod == nil {
			return nil, err
		}
		return []*corev1.Pod{pod}, nil
	})
}

// liveLookups looks objects up with reads that began after a given one.
type liveLookups struct {
	*Batch
	after uint64
}

func (l liveLookups) namespace(name string) (*corev1.Namespace, error) {
	// Whatever keeps a namespace out of the list, reading it alone gives the cause.
	listed, _ := l.namespaceList.getFor(l.planner, l.after, factsMaxAge, l.listNamespaces)
	if i := slices.IndexFunc(listed, func(namespace *corev1.Namespace) bool { return namespace.Name == name }); i >= 0 {
		return listed[i], nil
	}
	return l.namespaces.of(key{Name: name}).getFor(l.planner, l.after, factsMaxAge, func() (*corev1.Namespace, error) {
		return l.planner.Live.Namespace(l.ctx, name)
	})
}

// listNamespaces reads the namespaces of all the batch's pods in one request, where that saves any.
func (b *Batch) listNamespaces() ([]*corev1.Namespace, error) {
	names := sets.New[string]()
	for _, pod := range b.pods {
		names.Insert(pod.Namespace)
	}
	if len(names) < 2 || b.planner.namespaceListDenied.Load() {
		return nil, nil
	}
	live := b.planner.Live
	options := metav1.ListOptions{LabelSelector: corev1.LabelMetadataName + " in (" + strings.Join(sets.List(names), ",") + ")"}
	list, err := apicall.List(b.ctx, live.Caller, live.Client.CoreV1().Namespaces().List, options)
	if err != nil {
		if apierrors.IsForbidden(err) {
			b.planner.namespaceListDenied.Store(true)
		}
		return nil, err
	}
	return pointers(list.Items), nil
}

func (l liveLookups) job(k key) (*batchv1.Job, error) {
	return l.jobs.of(k).getFor(l.planner, l.after, factsMaxAge, func() (*batchv1.Job, error) {
		return l.planner.Live.job(l.ctx, k.Namespace, k.Name)
	})
}

func (l liveLookups) claim(k key) (*corev1.PersistentVolumeClaim, error) {
	return l.claims.of(k).getFor(l.planner, l.after, factsMaxAge, func() (*corev1.PersistentVolumeClaim, error) {
		return l.planner.Live.Claim(l.ctx, k.Namespace, k.Name)
	})
}
