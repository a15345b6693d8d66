package judge

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/util/flowcontrol"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// pollQPS bounds the reads of each kind that cannot be watched, however many objects there are.
const pollQPS = 3

// reader is what the caches of one Planner share.
type reader struct {
	Options
	// ctx ends all reads and watches.
	ctx     context.Context
	reading sync.WaitGroup
}

// caches has a watchCache for each kind that a plan depends on.
type caches struct {
	nodes          *watchCache[*corev1.Node]
	pods           *watchCache[*corev1.Pod]
	leases         *watchCache[*coordinationv1.Lease]
	namespaces     *watchCache[*corev1.Namespace]
	jobs           *watchCache[*batchv1.Job]
	claims         *watchCache[*corev1.PersistentVolumeClaim]
	cronJobs       *watchCache[*batchv1.CronJob]
	resourceClaims *watchCache[*resourcev1.ResourceClaim]
	resourceSlices *watchCache[*resourcev1.ResourceSlice]
	budgets        *watchCache[*policyv1.PodDisruptionBudget]
}

type watchFunc = func(context.Context, metav1.ListOptions) (watch.Interface, error)

func newCaches(r *reader) caches {
	live, client := r.Live, r.Live.Client
	c := caches{
		nodes: newCache(r, "nodes",
			func(ctx context.Context, _ key) (List[*corev1.Node], error) { return r.Source.Nodes(ctx) },
			func(key) (watchFunc, string) { return client.CoreV1().Nodes().Watch, "" }),
		pods: newCache(r, "pods",
			func(ctx context.Context, k key) (List[*corev1.Pod], error) { return r.Source.Pods(ctx, k.Name) },
			func(k key) (watchFunc, string) {
				return client.CoreV1().Pods(metav1.NamespaceAll).Watch, onNode(k.Name)
			}),
		budgets: newCache(r, "PodDisruptionBudgets",
			func(ctx context.Context, k key) (List[*policyv1.PodDisruptionBudget], error) {
				return live.budgets(ctx, k.Namespace)
			},
			func(k key) (watchFunc, string) { return client.PolicyV1().PodDisruptionBudgets(k.Namespace).Watch, "" }),
		leases: newObjectCache(r, "node Leases",
			func(ctx context.Context, _, node string) (*coordinationv1.Lease, error) { return live.Lease(ctx, node) },
			func(string) watchFunc { return client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Watch }),
		namespaces: newObjectCache(r, "namespaces",
			func(ctx context.Context, _, name string) (*corev1.Namespace, error) { return live.Namespace(ctx, name) },
			func(string) watchFunc { return client.CoreV1().Namespaces().Watch }),
		jobs: newObjectCache(r, "Jobs", live.job,
			func(namespace string) watchFunc { return client.BatchV1().Jobs(namespace).Watch }),
		claims: newObjectCache(r, "PersistentVolumeClaims", live.Claim,
			func(namespace string) watchFunc { return client.CoreV1().PersistentVolumeClaims(namespace).Watch }),
		cronJobs: newObjectCache(r, "CronJobs", live.cronJob,
			func(namespace string) watchFunc { return client.BatchV1().CronJobs(namespace).Watch }),
		resourceClaims: newObjectCache(r, "ResourceClaims", live.resourceClaim,
			func(namespace string) watchFunc { return client.ResourceV1().ResourceClaims(namespace).Watch }),
		resourceSlices: newCache(r, "ResourceSlices",
			func(ctx context.Context, _ key) (List[*resourcev1.ResourceSlice], error) {
				return live.resourceSlices(ctx)
			},
			func(key) (watchFunc, string) { return client.ResourceV1().ResourceSlices().Watch, onNode("") }),
	}
	c.nodes.same, c.nodes.watchFor = sameNode, 10*time.Minute
	c.budgets.mayPoll, c.resourceSlices.mayPoll = true, true
	return c
}

func newCache[T metav1.Object](r *reader, kind string, list func(context.Context, key) (List[T], error), watcher func(key) (open watchFunc, fieldSelector string)) *watchCache[T] {
	return &watchCache[T]{
		reader: r, kind: kind, list: list, watchFor: time.Hour,
		polls: flowcontrol.NewTokenBucketRateLimiter(pollQPS, pollQPS), entries: map[key]*entry[T]{},
		watch: func(ctx context.Context, k key, options metav1.ListOptions) (watch.Interface, error) {
			var open watchFunc
			open, options.FieldSelector = watcher(k)
			return open(ctx, options)
		},
	}
}

// newObjectCache returns a cache of single objects, which needs no right to list them.
func newObjectCache[T any, P object[T]](r *reader, kind string, get func(ctx context.Context, namespace, name string) (P, error), watcher func(namespace string) watchFunc) *watchCache[P] {
	c := newCache(r, kind, func(ctx context.Context, k key) (List[P], error) {
		found, err := get(ctx, k.Namespace, k.Name)
		if found == nil {
			return List[P]{}, err
		}
		return List[P]{Items: []P{trim(found)}}, nil
	}, func(k key) (watchFunc, string) {
		return watcher(k.Namespace), fields.OneTermEqualSelector(metav1.ObjectNameField, k.Name).String()
	})
	c.mayPoll = true
	return c
}

func (c caches) release(done func(queueKey string, lastUsed time.Time) bool) {
	c.pods.release(done)
	c.leases.release(done)
	c.namespaces.release(done)
	c.jobs.release(done)
	c.claims.release(done)
	c.cronJobs.release(done)
	c.resourceClaims.release(done)
	c.resourceSlices.release(done)
	c.budgets.release(done)
}

// sameNode passes over the status reports that healthy kubelets send all the time.
func sameNode(old, updated *corev1.Node) bool {
	return old.UID == updated.UID && sameConditions(old, updated) && maps.Equal(old.Labels, updated.Labels) && maps.Equal(old.Annotations, updated.Annotations) &&
		slices.Equal(old.Status.Addresses, updated.Status.Addresses) && old.Status.DaemonEndpoints == updated.Status.DaemonEndpoints
}

// sameConditions compares two versions of a node by their readiness and taints.
func sameConditions(old, updated *corev1.Node) bool {
	wasReady, wasSince := verdict.Readiness(old)
	isReady, isSince := verdict.Readiness(updated)
	return wasReady == isReady && wasSince.Equal(isSince) && equality.Semantic.DeepEqual(old.Spec.Taints, updated.Spec.Taints)
}

// cachedLookups looks objects up in the caches, on behalf of one plan.
type cachedLookups struct {
	caches  *caches
	request request
}

func (l cachedLookups) namespace(name string) (*corev1.Namespace, error) {
	return l.caches.namespaces.getOne(key{Name: name}, l.request, apicall.PriorityShared)
}

func (l cachedLookups) job(k key) (*batchv1.Job, error) {
	return l.caches.jobs.getOne(k, l.request, apicall.PriorityShared)
}

func (l cachedLookups) claim(k key) (*corev1.PersistentVolumeClaim, error) {
	return l.caches.claims.getOne(k, l.request, apicall.PriorityShared)
}

func (l cachedLookups) cronJob(k key) (*batchv1.CronJob, error) {
	return l.caches.cronJobs.getOne(k, l.request, apicall.PriorityShared)
}

func (l cachedLookups) resourceClaim(k key) (*resourcev1.ResourceClaim, error) {
	return l.caches.resourceClaims.getOne(k, l.request, apicall.PriorityShared)
}

func (l cachedLookups) resourceSlices() ([]*resourcev1.ResourceSlice, error) {
	all, _, err := l.caches.resourceSlices.get(key{}, l.request, apicall.PriorityShared)
	return all, err
}
