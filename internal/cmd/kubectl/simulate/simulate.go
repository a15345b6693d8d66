package simulate

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/installation"
	"lifeboat.dev/lifeboat/internal/forecast"
	"lifeboat.dev/lifeboat/internal/workload"
)

type simulation struct {
	Policy installation.PolicySource `json:"policy"`
	// Nodes fail together if Together is set, and otherwise each on its own.
	Nodes    []string `json:"nodes"`
	Together bool     `json:"together"`
	// Assumptions are what the times depend on, as sentences.
	Assumptions []string `json:"assumptions"`
	// Workloads are sorted with the worst first.
	Workloads []workloadForecast `json:"workloads"`
	connection.Completeness
}

// workloadForecast describes the pod of a workload that would take longest to replace.
type workloadForecast struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	// Pods counts the workload's pods on the nodes that fail.
	Pods int    `json:"pods"`
	Node string `json:"node"`
	replacement
}

// addFailures fails the nodes, and adds the workloads of a namespace, or of all for "". It passes each failed lookup to warn.
func (r *simulation) addFailures(simulation *forecast.Simulation, nodes []*corev1.Node, e estimator, namespace string, warn func(...error)) {
	size := 1
	if r.Together {
		size = max(1, len(nodes))
	}
	worst := map[workloadKey]*workloadForecast{}
	for failing := range slices.Chunk(nodes, size) {
		losses := slices.DeleteFunc(simulation.Fail(failing), func(loss forecast.Loss) bool { return namespace != "" && loss.Pod.Namespace != namespace })
		for i, replacement := range e.estimate(losses, failing) {
			warn(losses[i].Err)
			keepWorst(worst, losses[i].Pod, replacement)
		}
	}
	for _, node := range nodes {
		r.Nodes = append(r.Nodes, node.Name)
	}
	for _, w := range slices.SortedFunc(maps.Values(worst), compareForecasts) {
		r.Workloads = append(r.Workloads, *w)
	}
}

type workloadKey struct {
	namespace string
	workload.Name
}

// keepWorst counts a pod for its workload, and keeps its replacement if that is the workload's worst so far.
func keepWorst(worst map[workloadKey]*workloadForecast, pod *corev1.Pod, r replacement) {
	name, _ := workload.Of(pod)
	key := workloadKey{pod.Namespace, name}
	w := worst[key]
	if w == nil {
		w = &workloadForecast{Namespace: pod.Namespace, Kind: name.Kind, Name: name.Name, Node: pod.Spec.NodeName, replacement: r}
		worst[key] = w
	}
	w.Pods++
	if r.compare(w.replacement) < 0 {
		w.Node, w.replacement = pod.Spec.NodeName, r
	}
}

func compareForecasts(a, b *workloadForecast) int {
	return cmp.Or(a.compare(b.replacement), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
}
