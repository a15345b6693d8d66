package kubectl

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // OIDC, as in kubectl.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/quota/quotaclient"
	"lifeboat.dev/lifeboat/internal/recovery/plan"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

// The labels by which an installation is found.
const (
	installedLabel = "app.kubernetes.io/name=lifeboat"
	componentLabel = "app.kubernetes.io/component"
	instanceLabel  = "app.kubernetes.io/instance"
)

// cluster is a connection, and what could not be learnt through it.
type cluster struct {
	plan.Live
	listQuotas func(ctx context.Context, namespace string) (*v1alpha1.SchedulingQuotaList, error)
	// namespace is that of -n, or else of the context.
	namespace string
	warnings  []string
}

func connect(flags *genericclioptions.ConfigFlags) (*cluster, error) {
	config, err := flags.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS = -1 // The Caller limits the rate.
	config.Wrap(apicall.WithoutWriteRetries)
	c := &cluster{}
	c.Caller = apicall.Caller{
		Limiter: apicall.NewLimiter(flowcontrol.NewTokenBucketRateLimiter(100, 200)),
		// A person may be far from the cluster, or be logging in.
		ReadTimeout: cmp.Or(config.Timeout, time.Minute),
	}
	if c.namespace, _, err = flags.ToRawKubeConfigLoader().Namespace(); err != nil {
		return nil, err
	}
	if c.Client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	quotas, err := quotaclient.New(config)
	if err != nil {
		return nil, err
	}
	c.listQuotas = func(ctx context.Context, namespace string) (*v1alpha1.SchedulingQuotaList, error) {
		return apicall.List(ctx, c.Caller, quotas.In(namespace).List, metav1.ListOptions{})
	}
	return c, nil
}

// completeness ends each answer, so that a script cannot take "unknown" for "none".
type completeness struct {
	Complete bool     `json:"complete"`
	Warnings []string `json:"warnings,omitempty"`
}

func (c *cluster) completeness() completeness {
	return completeness{Complete: len(c.warnings) == 0, Warnings: c.warnings}
}

// warn notes that the answer is partial.
func (c *cluster) warn(format string, args ...any) {
	if warning := text.Clean(fmt.Sprintf(format, args...)); !slices.Contains(c.warnings, warning) {
		c.warnings = append(c.warnings, warning)
	}
}

// warnOf warns of each error that is not nil.
func (c *cluster) warnOf(errs ...error) {
	for _, err := range errs {
		if err != nil {
			c.warn("%v", err)
		}
	}
}

func (c *cluster) podsIn(ctx context.Context, namespace string, options metav1.ListOptions) ([]*corev1.Pod, error) {
	list, err := apicall.List(ctx, c.Caller, c.Client.CoreV1().Pods(namespace).List, options)
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, nil
}
