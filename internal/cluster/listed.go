package cluster

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Listed is all that the verdicts on a whole cluster's pods depend on. It is read once,
// kind by kind, so the number of requests does not grow with the number of objects.
type Listed struct {
	// Nodes are by name, and Budgets by namespace.
	Nodes   []*corev1.Node
	Budgets map[string][]*policyv1.PodDisruptionBudget

	pods           map[string][]*corev1.Pod
	leases         index[*coordinationv1.Lease]
	namespaces     index[*corev1.Namespace]
	jobs           index[*batchv1.Job]
	cronJobs       index[*batchv1.CronJob]
	claims         index[*corev1.PersistentVolumeClaim]
	resourceClaims index[*resourcev1.ResourceClaim]
	slices         List[*resourcev1.ResourceSlice]
	slicesErr      error
}

var _ Reader = (*Listed)(nil)

// index has the objects of one kind, or the failure to list them.
type index[T metav1.Object] struct {
	objects map[key]T
	err     error
}

func newIndex[T metav1.Object](objects List[T], err error) index[T] {
	i := index[T]{objects: make(map[key]T, len(objects.Items)), err: err}
	for _, object := range objects.Items {
		i.objects[key{Namespace: object.GetNamespace(), Name: object.GetName()}] = object
	}
	return i
}

func (i index[T]) get(namespace, name string) (T, error) {
	return i.objects[key{Namespace: namespace, Name: name}], i.err
}

// ListAll fails unless it can list the nodes, the pods and their budgets. Any other
// failure is returned by the methods for that kind.
func ListAll(ctx context.Context, api API) (*Listed, error) {
	const everywhere = metav1.NamespaceAll
	l := &Listed{pods: map[string][]*corev1.Pod{}, Budgets: map[string][]*policyv1.PodDisruptionBudget{}}
	client, caller := api.Client, api.Caller
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		pods, err := list[*corev1.Pod](ctx, caller, "the pods of all namespaces", client.CoreV1().Pods(everywhere).List, listAll)
		slices.SortFunc(pods.Items, compareNames)
		for _, pod := range pods.Items {
			l.pods[pod.Spec.NodeName] = append(l.pods[pod.Spec.NodeName], pod)
		}
		return err
	})
	group.Go(func() error {
		nodes, err := api.Nodes(ctx)
		l.Nodes = slices.SortedFunc(slices.Values(nodes.Items), compareNames)
		return err
	})
	group.Go(func() error {
		l.leases = newIndex(list[*coordinationv1.Lease](ctx, caller, "node Leases", client.CoordinationV1().Leases(corev1.NamespaceNodeLease).List, listAll))
		l.namespaces = newIndex(list[*corev1.Namespace](ctx, caller, "namespaces", client.CoreV1().Namespaces().List, listAll))
		l.jobs = newIndex(list[*batchv1.Job](ctx, caller, "Jobs", client.BatchV1().Jobs(everywhere).List, listAll))
		l.cronJobs = newIndex(list[*batchv1.CronJob](ctx, caller, "CronJobs", client.BatchV1().CronJobs(everywhere).List, listAll))
		l.claims = newIndex(list[*corev1.PersistentVolumeClaim](ctx, caller, "PersistentVolumeClaims", client.CoreV1().PersistentVolumeClaims(everywhere).List, listAll))
		l.resourceClaims = newIndex(list[*resourcev1.ResourceClaim](ctx, caller, "ResourceClaims", client.ResourceV1().ResourceClaims(everywhere).List, listAll))
		l.slices, l.slicesErr = api.resourceSlices(ctx)
		budgets, err := list[*policyv1.PodDisruptionBudget](ctx, caller, "PodDisruptionBudgets", client.PolicyV1().PodDisruptionBudgets(everywhere).List, listAll)
		for _, budget := range budgets.Items {
			l.Budgets[budget.Namespace] = append(l.Budgets[budget.Namespace], budget)
		}
		return err
	})
	return l, group.Wait()
}

// Lease implements Reader.
func (l *Listed) Lease(node string) (*coordinationv1.Lease, error) {
	return l.leases.get(corev1.NamespaceNodeLease, node)
}

// Pods implements Reader. The pods are by namespace and name.
func (l *Listed) Pods(node string) ([]*corev1.Pod, error) { return l.pods[node], nil }

// Namespace implements Reader.
func (l *Listed) Namespace(name string) (*corev1.Namespace, error) { return l.namespaces.get("", name) }

// Job implements Reader.
func (l *Listed) Job(namespace, name string) (*batchv1.Job, error) {
	return l.jobs.get(namespace, name)
}

// CronJob implements Reader.
func (l *Listed) CronJob(namespace, name string) (*batchv1.CronJob, error) {
	return l.cronJobs.get(namespace, name)
}

// Claim implements Reader.
func (l *Listed) Claim(namespace, name string) (*corev1.PersistentVolumeClaim, error) {
	return l.claims.get(namespace, name)
}

// ResourceClaim implements Reader.
func (l *Listed) ResourceClaim(namespace, name string) (*resourcev1.ResourceClaim, error) {
	return l.resourceClaims.get(namespace, name)
}

// ResourceSlices implements Reader.
func (l *Listed) ResourceSlices() ([]*resourcev1.ResourceSlice, error) {
	return l.slices.Items, l.slicesErr
}
