package judge

import (
	"context"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/managedfields"
)

// List is some objects, and the resource version from which a watch continues them.
type List[T metav1.Object] struct {
	Items           []T
	ResourceVersion string
}

// Source lists the objects that a plan starts from.
type Source interface {
	Nodes(ctx context.Context) (List[*corev1.Node], error)
	// Pods returns the pods that are bound to a node.
	Pods(ctx context.Context, node string) (List[*corev1.Pod], error)
}

// Live reads from the API server every time. Its methods that read one object
// return nil, and no error, if there is no such object.
type Live struct {
	Client kubernetes.Interface
	Caller apicall.Caller
}

var _ Source = Live{}

// Nodes lists page by page, so that neither the time-out nor the memory needed
// grows with the cluster.
func (l Live) Nodes(ctx context.Context) (nodes List[*corev1.Node], err error) {
	options := metav1.ListOptions{Limit: 250}
	for {
		page, err := apicall.List(ctx, l.Caller, l.Client.CoreV1().Nodes().List, options)
		if err != nil {
			return List[*corev1.Node]{}, fmt.Errorf("listing nodes: %w", err)
		}
		for _, node := range page.Items {
			nodes.Items = append(nodes.Items, trim(&node))
		}
		if options.Continue = page.Continue; page.Continue == "" {
			nodes.ResourceVersion = page.ResourceVersion
			return nodes, nil
		}
	}
}

// Pods lists the pods that are bound to a node.
func (l Live) Pods(ctx context.Context, node string) (List[*corev1.Pod], error) {
	return l.PodsIn(ctx, metav1.NamespaceAll, node)
}

// PodsIn lists the pods of one namespace that are bound to a node.
func (l Live) PodsIn(ctx context.Context, namespace, node string) (List[*corev1.Pod], error) {
	list, err := apicall.List(ctx, l.Caller, l.Client.CoreV1().Pods(namespace).List, metav1.ListOptions{FieldSelector: onNode(node)})
	if err != nil {
		return List[*corev1.Pod]{}, fmt.Errorf("listing the pods of node %s: %w", node, err)
	}
	// The fake client of upstream's dry run ignores field selectors.
	pods := slices.DeleteFunc(pointers(list.Items), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node })
	return List[*corev1.Pod]{Items: pods, ResourceVersion: list.ResourceVersion}, nil
}

func (l Live) budgets(ctx context.Context, namespace string) (List[*policyv1.PodDisruptionBudget], error) {
	list, err := apicall.List(ctx, l.Caller, l.Client.PolicyV1().PodDisruptionBudgets(namespace).List, metav1.ListOptions{})
	if err != nil {
		return List[*policyv1.PodDisruptionBudget]{}, fmt.Errorf("listing the PodDisruptionBudgets of namespace %s: %w", namespace, err)
	}
	return List[*policyv1.PodDisruptionBudget]{Items: pointers(list.Items), ResourceVersion: list.ResourceVersion}, nil
}

// resourceSlices lists the slices that belong to no node.
func (l Live) resourceSlices(ctx context.Context) (List[*resourcev1.ResourceSlice], error) {
	list, err := apicall.List(ctx, l.Caller, l.Client.ResourceV1().ResourceSlices().List, metav1.ListOptions{FieldSelector: onNode("")})
	if err != nil {
		return List[*resourcev1.ResourceSlice]{}, fmt.Errorf("listing ResourceSlices: %w", err)
	}
	return List[*resourcev1.ResourceSlice]{Items: pointers(list.Items), ResourceVersion: list.ResourceVersion}, nil
}

// Node reads a node.
func (l Live) Node(ctx context.Context, name string) (*corev1.Node, error) {
	return get(ctx, l, l.Client.CoreV1().Nodes().Get, name, "node "+name)
}

// Lease reads a node's Lease.
func (l Live) Lease(ctx context.Context, node string) (*coordinationv1.Lease, error) {
	return get(ctx, l, l.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get, node, "the Lease of node "+node)
}

// Pod reads a pod.
func (l Live) Pod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	return get(ctx, l, l.Client.CoreV1().Pods(namespace).Get, name, "pod "+namespace+"/"+name)
}

// Namespace reads a namespace.
func (l Live) Namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	return get(ctx, l, l.Client.CoreV1().Namespaces().Get, name, fmt.Sprintf("namespace %q", name))
}

// Claim reads a PersistentVolumeClaim.
func (l Live) Claim(ctx context.Context, namespace, name string) (*corev1.PersistentVolumeClaim, error) {
	return get(ctx, l, l.Client.CoreV1().PersistentVolumeClaims(namespace).Get, name, fmt.Sprintf("claim %q", namespace+"/"+name))
}

func (l Live) job(ctx context.Context, namespace, name string) (*batchv1.Job, error) {
	return get(ctx, l, l.Client.BatchV1().Jobs(namespace).Get, name, fmt.Sprintf("Job %q", namespace+"/"+name))
}

func (l Live) cronJob(ctx context.Context, namespace, name string) (*batchv1.CronJob, error) {
	return get(ctx, l, l.Client.BatchV1().CronJobs(namespace).Get, name, fmt.Sprintf("CronJob %q", namespace+"/"+name))
}

func (l Live) resourceClaim(ctx context.Context, namespace, name string) (*resourcev1.ResourceClaim, error) {
	return get(ctx, l, l.Client.ResourceV1().ResourceClaims(namespace).Get, name, fmt.Sprintf("ResourceClaim %q", namespace+"/"+name))
}

func get[T any](ctx context.Context, l Live, read func(context.Context, string, metav1.GetOptions) (*T, error), name, what string) (*T, error) {
	object, err := apicall.Get(ctx, l.Caller, read, name)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", what, err)
	}
	return object, nil
}

func onNode(node string) string {
	return fields.OneTermEqualSelector("spec.nodeName", node).String()
}

// object is a pointer to an API type.
type object[T any] interface {
	*T
	metav1.Object
}

func pointers[T any, P object[T]](items []T) []P {
	all := make([]P, len(items))
	for i := range items {
		all[i] = trim(P(&items[i]))
	}
	return all
}

// trim drops the large fields that no rule reads. It writes only where there are any,
// as a fake client shares its objects.
func trim[T metav1.Object](o T) T {
	var kept []metav1.ManagedFieldsEntry
	switch o := metav1.Object(o).(type) {
	case *coordinationv1.Lease:
		kept = managedfields.Trim(o.ManagedFields)
	case *corev1.Node:
		if kept = managedfields.Trim(o.ManagedFields); len(o.Status.Images) > 0 {
			o.Status.Images = nil
		}
	}
	if len(kept) < len(o.GetManagedFields()) {
		o.SetManagedFields(kept)
	}
	return o
}
