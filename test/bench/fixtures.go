package main

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"lifeboat.dev/lifeboat/test/cluster"
)

const (
	workers    = 16
	nodePrefix = "node-"
)

// apiServerOnly leaves the CPU to the program under test and its API server.
// Nothing in it would take the taint off a new node, so none is put on.
var apiServerOnly = cluster.Options{
	NoControllerManager: true,
	NoScheduler:         true,
	APIServerFlags: []string{
		"--disable-admission-plugins=TaintNodesByCondition", "--enable-priority-and-fairness=false", "--delete-collection-workers=8",
		// A burst of bindings would otherwise overflow its connection, and each scheduler
		// would spend a random share of its time on hundreds of TLS handshakes.
		"--http2-max-streams-per-connection=10000",
	},
}

// inParallel calls do for 0 to n-1 on a few workers, and stops at the first error.
func inParallel(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for i := 0; i < n && running.Err() == nil; i++ {
		group.Go(func() error { return do(running, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

func nodeName(i int) string { return fmt.Sprint(nodePrefix, i) }

// createNodes makes Ready nodes with no kubelets, whose work would compete for the CPU.
func createNodes(ctx context.Context, c *cluster.Cluster, count int) error {
	return inParallel(ctx, count, func(ctx context.Context, i int) error {
		_, err := c.Client.CoreV1().Nodes().Create(ctx, newNode(nodeName(i), corev1.ConditionTrue), metav1.CreateOptions{})
		return err
	})
}

func newNode(name string, ready corev1.ConditionStatus) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Capacity:   cluster.Resources(map[corev1.ResourceName]string{corev1.ResourceCPU: "64", corev1.ResourceMemory: "256Gi", corev1.ResourcePods: "110"}),
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, LastTransitionTime: metav1.Now()}},
		},
	}
}

// These labels put a pod in the scope of the streaming profiles that act at once.
var (
	asTaskManager = cluster.WithLabels(map[string]string{"type": "flink-native-kubernetes", "component": "taskmanager"})
	asExecutor    = cluster.WithLabels(map[string]string{"spark-role": "executor"})
)

// asApplication gives a pod the bulk of a real one, on which the cost of reading it depends.
func asApplication(template *corev1.PodTemplateSpec) {
	cluster.WithEmptyDir()(template)
	container := &template.Spec.Containers[0]
	container.Resources.Requests = cluster.Resources(map[corev1.ResourceName]string{corev1.ResourceCPU: "1", corev1.ResourceMemory: "2Gi"})
	container.Resources.Limits = container.Resources.Requests
	for i := range 20 {
		container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("APPLICATION_SETTING_", i), Value: "a value of about the usual length"})
	}
}

func createRunningPod(ctx context.Context, c *cluster.Cluster, name, node string) error {
	return createAsRunning(ctx, c, cluster.NewPod(metav1.NamespaceDefault, name, asApplication, asTaskManager, cluster.OnNode(node)))
}

// createAsRunning creates a pod, and writes the status that its node's kubelet would have.
func createAsRunning(ctx context.Context, c *cluster.Cluster, pod *corev1.Pod) error {
	pods := c.Client.CoreV1().Pods(pod.Namespace)
	pod, err := pods.Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	pod.ResourceVersion, pod.Status.Phase = "", corev1.PodRunning
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.PodReadyToStartContainers, corev1.ContainersReady, corev1.PodReady} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	}
	container := pod.Spec.Containers[0]
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: container.Name, Image: container.Image, Ready: true, Resources: &container.Resources,
		State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
	}}
	_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// watchPods returns once the handlers will see every later change.
func watchPods(ctx context.Context, c *cluster.Cluster, namespace string, handlers ...cache.ResourceEventHandler) error {
	return watchSomePods(ctx, c, informers.WithNamespace(namespace), handlers...)
}

func watchSomePods(ctx context.Context, c *cluster.Cluster, scope informers.SharedInformerOption, handlers ...cache.ResourceEventHandler) error {
	factory := informers.NewSharedInformerFactoryWithOptions(c.Client, 0, scope)
	for _, handler := range handlers {
		if _, err := factory.Core().V1().Pods().Informer().AddEventHandler(handler); err != nil {
			return err
		}
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return ctx.Err()
}

func isBound(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }

// onMatch calls matched each time that a pod comes to match, but not for one that did before the watch.
func onMatch(matches func(*corev1.Pod) bool, matched func(*corev1.Pod)) cache.ResourceEventHandler {
	return cache.FilteringResourceEventHandler{
		FilterFunc: func(object any) bool {
			pod, ok := object.(*corev1.Pod)
			return ok && matches(pod)
		},
		Handler: cache.ResourceEventHandlerDetailedFuncs{AddFunc: func(object any, alreadyThere bool) {
			if !alreadyThere {
				matched(object.(*corev1.Pod))
			}
		}},
	}
}
