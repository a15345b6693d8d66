package main

import (
	"bytes"
	"net/http"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"lifeboat.dev/lifeboat/test/cluster"
)

// witness asks the kubelets what no API object shows: whether a pod was still
// running when the descheduler failed or removed it.
type witness struct {
	mu      sync.Mutex
	running []types.UID
}

func (w *witness) hook(c *cluster.Cluster) cluster.Hook {
	return func(r cluster.Request) cluster.Fault {
		if r.Resource != "pods" || r.Method != http.MethodPatch && !isForcedDeletion(r) {
			return cluster.Fault{}
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		for i := range nodeCount {
			for _, pod := range c.Kubelet(nodeName(i)).Running() {
				if bytes.Contains(r.Body, []byte(pod.UID)) { // JSON and protobuf both spell a UID out.
					w.running = append(w.running, pod.UID)
				}
			}
		}
		return cluster.Fault{}
	}
}

func isForcedDeletion(r cluster.Request) bool {
	var options metav1.DeleteOptions
	return r.Method == http.MethodDelete &&
		runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), r.Body, &options) == nil && options.GracePeriodSeconds != nil
}

func (w *witness) sawRunning() []types.UID {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.running)
}
