package cluster_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/test/cluster"
)

func startProxy(t *testing.T, kubeconfig string) (*cluster.Proxy, kubernetes.Interface) {
	t.Helper()
	proxy, err := shared.StartProxy(kubeconfig)
	must(t, err)
	t.Cleanup(proxy.Close)
	config, err := clientcmd.BuildConfigFromFlags("", proxy.Kubeconfig)
	must(t, err)
	return proxy, kubernetes.NewForConfigOrDie(config)
}

func TestProxyFaults(t *testing.T) {
	t.Parallel()
	failed := func(err error) bool { return err != nil }
	for name, test := range map[string]struct {
		fault       cluster.Fault
		wantError   func(error) bool
		wantWritten bool
	}{
		"pass":        {cluster.Fault{}, func(err error) bool { return err == nil }, true},
		"forbidden":   {cluster.Fault{Status: http.StatusForbidden}, apierrors.IsForbidden, false},
		"throttled":   {cluster.Fault{Status: http.StatusTooManyRequests}, apierrors.IsTooManyRequests, false},
		"broken":      {cluster.Fault{Status: http.StatusInternalServerError}, apierrors.IsInternalError, false},
		"unavailable": {cluster.Fault{Status: http.StatusServiceUnavailable}, apierrors.IsServiceUnavailable, false},
		"hang":        {cluster.Fault{Hang: true}, func(err error) bool { return errors.Is(err, context.DeadlineExceeded) }, false},
		"drop":        {cluster.Fault{Drop: true}, failed, false},
		"drop-after":  {cluster.Fault{DropAfter: true}, failed, true},
	} {
		t.Run(name, func(t *testing.T) {
			proxy, client := startProxy(t, shared.Kubeconfig)
			proxy.SetHook(func(cluster.Request) cluster.Fault { return test.fault })
			timeout := time.Minute
			if test.fault.Hang {
				timeout = 200 * time.Millisecond
			}
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			_, err := client.CoreV1().ConfigMaps("default").Create(ctx, configMap(name), metav1.CreateOptions{})
			if !test.wantError(err) {
				t.Errorf("unexpected outcome: %v", err)
			}
			if got := written(t, name); got != test.wantWritten {
				t.Errorf("written is %t, want %t", got, test.wantWritten)
			}
		})
	}
}

func TestProxyStreamsRecordsAndCallsBack(t *testing.T) {
	t.Parallel()
	proxy, client := startProxy(t, shared.Kubeconfig)
	configMaps := client.CoreV1().ConfigMaps("default")
	watch, err := configMaps.Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=watched", ResourceVersion: "0"})
	must(t, err)
	defer watch.Stop()

	seen := make(chan bool, 2)
	look := func() { seen <- written(t, "watched") }
	proxy.SetHook(func(cluster.Request) cluster.Fault { return cluster.Fault{Before: look, After: look} })
	_, err = configMaps.Create(t.Context(), configMap("watched"), metav1.CreateOptions{})
	must(t, err)
	if before, after := <-seen, <-seen; before || !after {
		t.Errorf("the object existed before: %t, after: %t", before, after)
	}

	<-watch.ResultChan()
	requests := proxy.Requests()
	if len(requests) != 2 || requests[0].Verb != "watch" || requests[0].ResponseBytes == 0 || requests[1].Code != http.StatusCreated {
		t.Errorf("recorded %v; want a watch with an event, and a create", requests)
	}
}

func TestProxyMutesAnAnswerAndNotesItsEnd(t *testing.T) {
	t.Parallel()
	proxy, client := startProxy(t, shared.Kubeconfig)
	mute := make(chan struct{})
	proxy.SetHook(func(cluster.Request) cluster.Fault { return cluster.Fault{Mute: mute} })
	// The API server ends this watch, so by then all that it sent has reached the proxy.
	watch, err := client.CoreV1().ConfigMaps("default").Watch(t.Context(), metav1.ListOptions{
		FieldSelector: "metadata.name=unheard", ResourceVersion: "0", TimeoutSeconds: ptr.To[int64](2),
	})
	must(t, err)
	defer watch.Stop()

	close(mute)
	_, err = shared.Client.CoreV1().ConfigMaps("default").Create(t.Context(), configMap("unheard"), metav1.CreateOptions{})
	must(t, err)

	for event := range watch.ResultChan() {
		t.Errorf("a muted watch delivered %v", event)
	}
	must(t, cluster.Eventually(t.Context(), "the watch's end to be noted", func(context.Context) (bool, error) {
		return !proxy.Requests()[0].Ended.IsZero(), nil
	}))
}

func TestProxyKeepsAServiceAccountsLimits(t *testing.T) {
	t.Parallel()
	kubeconfig, err := shared.ServiceAccountKubeconfig(t.Context(), "default", "nobody")
	must(t, err)
	_, client := startProxy(t, kubeconfig)
	if _, err := client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("listing nodes with no role gave %v; want Forbidden", err)
	}
}

func configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func written(t *testing.T, name string) bool {
	_, err := shared.Client.CoreV1().ConfigMaps("default").Get(t.Context(), name, metav1.GetOptions{})
	return err == nil
}
