package judge

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"lifeboat.dev/lifeboat/internal/apicall"
)

// Inventory is all that the verdicts on a whole cluster's pods depend on. It is read
// kind by kind, so the number of requests does not grow with the number of objects.
type Inventory struct {
	// Nodes are by name.
	Nodes  []*corev1.Node
	pods   map[string][]*corev1.Pod
	leases listed[*coordinationv1.Lease]

	budgets        map[string]Budgets
	namespaces     listed[*corev1.Namespace]
	jobs           listed[*batchv1.Job]
	cronJobs       listed[*batchv1.CronJob]
	claims         listed[*corev1.PersistentVolumeClaim]
	resourceClaims listed[*resourcev1.ResourceClaim]
	slices         List[*resourcev1.ResourceSlice]
	slicesErr      error
}

// listed are the objects of one kind, or the failure to list them.
type listed[T metav1.Object] struct {
	objects map[key]T
	err     error
}

func (l listed[T]) get(k key) (T, error) { return l.objects[k], l.err }

func newListed[T metav1.Object](objects []T, err error) listed[T] {
	l := listed[T]{objects: make(map[key]T, len(objects)), err: err}
	for _, object := range objects {
		l.objects[key{Namespace: object.GetNamespace(), Name: object.GetName()}] = object
	}
	return l
}

// ListAll lists the objects of one kind page by page. T is the pointer type of the list's items.
func ListAll[T metav1.Object, L any, P interface {
	*L
	runtime.Object
}](ctx context.Context, caller apicall.Caller, kind string, list func(context.Context, metav1.ListOptions) (P, error)) (all []T, err error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return apicall.Read(ctx, caller, func(ctx context.Context) (P, error) { return list(ctx, options) })
	})
	pages.PageSize = 2000
	whole, _, err := pages.List(ctx, metav1.ListOptions{})
	if err == nil {
		err = meta.EachListItem(whole, func(item runtime.Object) error {
			all = append(all, trim(item.(T)))
			return nil
		})
	}
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", kind, err)
	}
	return all, nil
}

// ReadInventory fails unless it can list the nodes, the pods and their budgets. Any
// other failure becomes that of the verdicts which depend on it.
func ReadInventory(ctx context.Context, live Live) (*Inventory, error) {
	const everywhere = metav1.NamespaceAll
	i, client, caller := &Inventory{pods: map[string][]*corev1.Pod{}, budgets: map[string]Budgets{}}, live.Client, live.Caller
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		pods, err := ListAll[*corev1.Pod](ctx, caller, "the pods of all namespaces", client.CoreV1().Pods(everywhere).List)
		slices.SortFunc(pods, compareNames)
		for _, pod := range pods {
			i.pods[pod.Spec.NodeName] = append(i.pods[pod.Spec.NodeName], pod)
		}
		return err
	})
	group.Go(func() error {
		nodes, err := live.Nodes(ctx)
		i.Nodes = slices.SortedFunc(slices.Values(nodes.Items), compareNames)
		return err
	})
	group.Go(func() error {
		i.leases = newListed(ListAll[*coordinationv1.Lease](ctx, caller, "node Leases", client.CoordinationV1().Leases(corev1.NamespaceNodeLease).List))
		i.namespaces = newListed(ListAll[*corev1.Namespace](ctx, caller, "namespaces", client.CoreV1().Namespaces().List))
		i.jobs = newListed(ListAll[*batchv1.Job](ctx, caller, "Jobs", client.BatchV1().Jobs(everywhere).List))
		i.cronJobs = newListed(ListAll[*batchv1.CronJob](ctx, caller, "CronJobs", client.BatchV1().CronJobs(everywhere).List))
		i.claims = newListed(ListAll[*corev1.PersistentVolumeClaim](ctx, caller, "PersistentVolumeClaims", client.CoreV1().PersistentVolumeClaims(everywhere).List))
		i.resourceClaims = newListed(ListAll[*resourcev1.ResourceClaim](ctx, caller, "ResourceClaims", client.ResourceV1().ResourceClaims(everywhere).List))
		i.slices, i.slicesErr = live.resourceSlices(ctx)
		budgets, err := ListAll[*policyv1.PodDisruptionBudget](ctx, caller, "PodDisruptionBudgets", client.PolicyV1().PodDisruptionBudgets(everywhere).List)
		for _, budget := range budgets {
			i.budgets[budget.Namespace] = append(i.budgets[budget.Namespace], budget)
		}
		return err
	})
	return i, group.Wait()
}

// LacksNamespace reports whether a namespace is known not to exist.
func (i *Inventory) LacksNamespace(name string) bool {
	namespace, err := i.namespace(name)
	return err == nil && namespace == nil
}

func (i *Inventory) namespace(name string) (*corev1.Namespace, error) {
	return i.namespaces.get(key{Name: name})
}
func (i *Inventory) job(k key) (*batchv1.Job, error)                    { return i.jobs.get(k) }
func (i *Inventory) cronJob(k key) (*batchv1.CronJob, error)            { return i.cronJobs.get(k) }
func (i *Inventory) claim(k key) (*corev1.PersistentVolumeClaim, error) { return i.claims.get(k) }
func (i *Inventory) resourceClaim(k key) (*resourcev1.ResourceClaim, error) {
	return i.resourceClaims.get(k)
}
func (i *Inventory) resourceSlices() ([]*resourcev1.ResourceSlice, error) {
	return i.slices.Items, i.slicesErr
}

func (i *Inventory) lease(node string) (*coordinationv1.Lease, error) {
	return i.leases.get(key{Namespace: corev1.NamespaceNodeLease, Name: node})
}
