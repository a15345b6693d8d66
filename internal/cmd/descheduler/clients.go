package descheduler

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/descheduler/cmd/descheduler/app/options"

	"lifeboat.dev/lifeboat/internal/version"
)

// clients are the descheduler's ways to the API server.
type clients struct {
	// config has no rate limit.
	config *rest.Config
	// limiter bounds the requests of all plugins together.
	limiter flowcontrol.RateLimiter
	// plugin leaves the limiter to apicall.
	plugin kubernetes.Interface
	// brief gives up soon, and waits behind nobody: a busy pass must not cost the leader its lease.
	brief kubernetes.Interface
}

func newClients(server *options.DeschedulerServer) (*clients, error) {
	config, err := restConfig(cmp.Or(server.ClientConnection.Kubeconfig, server.KubeconfigFile))
	if err != nil {
		return nil, err
	}
	config.QPS, config.UserAgent = -1, name+"/"+version.Lifeboat
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	if server.DryRun {
		config.Wrap(readOnly)
	}
	c := &clients{
		config:  config,
		limiter: flowcontrol.NewTokenBucketRateLimiter(server.ClientConnection.QPS, int(server.ClientConnection.Burst)),
	}
	if c.plugin, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	brief := rest.CopyConfig(config)
	brief.Timeout = 4 * time.Second
	c.brief, err = kubernetes.NewForConfig(brief)
	return c, err
}

// restConfig never falls back on $KUBECONFIG or ~/.kube/config: a program that
// deletes pods has to be told which cluster.
func restConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if err != nil {
			return nil, fmt.Errorf("outside a cluster, --kubeconfig is required: %w", err)
		}
		return config, nil
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("reading --kubeconfig: %w", err)
	}
	return config, nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// readOnly keeps a dry run's promise whatever a plugin tries.
func readOnly(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		if request.Method != http.MethodGet {
			return nil, fmt.Errorf("a dry run sends no %s", request.Method)
		}
		return next.RoundTrip(request)
	})
}
