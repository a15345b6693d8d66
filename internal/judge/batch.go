package judge

import (
	"context"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"lifeboat.dev/lifeboat/internal/apicall"
)

const (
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

	nodePods          recent[[]*corev1.Pod]
	namespaceList     recent[[]*corev1.Namespace]
	namespaces        recentByKey[*corev1.Namespace]
	jobs              recentByKey[*batchv1.Job]
	cronJobs          recentByKey[*batchv1.CronJob]
	claims            recentByKey[*corev1.PersistentVolumeClaim]
	resourceClaims    recentByKey[*resourcev1.ResourceClaim]
	resourceSliceList recent[[]*resourcev1.ResourceSlice]
}

// NewBatch returns a Batch for writes to those pods of a node. Its reads end with ctx.
func (p *Planner) NewBatch(ctx context.Context, node *corev1.Node, pods []*corev1.Pod) *Batch {
	return &Batch{planner: p, ctx: apicall.WithPriority(ctx, apicall.PriorityLiveCheck), planned: node, pods: pods}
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
	several := slices.ContainsFunc(l.pods, func(pod *corev1.Pod) bool { return pod.Namespace != name })
	if several && !l.planner.namespaceListDenied.Load() {
		listed, _ := l.namespaceList.getFor(l.planner, l.after, factsMaxAge, l.listNamespaces)
		if i := slices.IndexFunc(listed, func(namespace *corev1.Namespace) bool { return namespace.Name == name }); i >= 0 {
			return listed[i], nil
		}
	}
	return l.namespaces.of(key{Name: name}).getFor(l.planner, l.after, factsMaxAge, func() (*corev1.Namespace, error) {
		return l.planner.Live.Namespace(l.ctx, name)
	})
}

// listNamespaces reads the namespaces of all the batch's pods in one request.
func (b *Batch) listNamespaces() ([]*corev1.Namespace, error) {
	names := sets.New[string]()
	for _, pod := range b.pods {
		names.Insert(pod.Namespace)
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
	return getRecent(l, &l.jobs, k, l.planner.Live.job)
}

func (l liveLookups) cronJob(k key) (*batchv1.CronJob, error) {
	return getRecent(l, &l.cronJobs, k, l.planner.Live.cronJob)
}

func (l liveLookups) claim(k key) (*corev1.PersistentVolumeClaim, error) {
	return getRecent(l, &l.claims, k, l.planner.Live.Claim)
}

func (l liveLookups) resourceClaim(k key) (*resourcev1.ResourceClaim, error) {
	return getRecent(l, &l.resourceClaims, k, l.planner.Live.resourceClaim)
}

func (l liveLookups) resourceSlices() ([]*resourcev1.ResourceSlice, error) {
	return l.resourceSliceList.getFor(l.planner, l.after, factsMaxAge, func() ([]*resourcev1.ResourceSlice, error) {
		list, err := l.planner.Live.resourceSlices(l.ctx)
		return list.Items, err
	})
}

func getRecent[T any](l liveLookups, readings *recentByKey[T], k key, read func(ctx context.Context, namespace, name string) (T, error)) (T, error) {
	return readings.of(k).getFor(l.planner, l.after, factsMaxAge, func() (T, error) { return read(l.ctx, k.Namespace, k.Name) })
}
