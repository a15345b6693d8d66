package terminatingquota_test

import (
	"context"
	"net/http/httptrace"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"
	configv1 "k8s.io/kube-scheduler/config/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	upstream "k8s.io/kubernetes/pkg/scheduler/apis/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"sigs.k8s.io/yaml"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/cmd/scheduler/hooks"
	"lifeboat.dev/lifeboat/pkg/plugins/terminatingquota"
)

func TestMain(m *testing.M) {
	hooks.UseDefaults()
	watch.DefaultChanSize = 2000 // A fake watch panics when it is full.
	// One of these handlers sleeps by the time of the last error, which may be another bubble's.
	utilruntime.ErrorHandlers = nil
	// The scheduler listens for a signal, and the goroutine that delivers signals must not start in a bubble.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGUSR2)
	m.Run()
}

// setup describes a scheduler. The zero value is lifeboat-scheduler with no configuration.
type setup struct {
	// profiles are YAML.
	profiles string
	// ownProgram leaves out the defaults and hooks of lifeboat-scheduler.
	ownProgram bool
	// bindingsPerSecond is unlimited if zero.
	bindingsPerSecond float32
	// admissionDelay is how long the plugin's bindings take to pass the webhooks.
	admissionDelay time.Duration
	// other is registered under its name.
	other fwk.Plugin
	// extender is called in place of those that are configured.
	extender   fwk.Extender
	configured []config.Extender
}

// slowBindings delays each binding, and drops it if its client gives up first.
type slowBindings struct {
	coreclient.PodsGetter
	delay time.Duration
}

func (s slowBindings) Pods(namespace string) coreclient.PodInterface {
	return slowPods{s.PodsGetter.Pods(namespace), s.delay}
}

type slowPods struct {
	coreclient.PodInterface
	delay time.Duration
}

func (s slowPods) Bind(ctx context.Context, binding *corev1.Binding, options metav1.CreateOptions) error {
	if trace := httptrace.ContextClientTrace(ctx); trace != nil {
		trace.WroteHeaders()
	}
	if s.delay > 0 && !apicall.Sleep(ctx, s.delay) {
		return ctx.Err()
	}
	return s.PodInterface.Bind(ctx, binding, options)
}

// replica is upstream's scheduler with the plugin.
type replica struct {
	// lead has the replica start scheduling.
	lead   func()
	stop   func()
	log    ktesting.Buffer
	cycles atomic.Int32
}

func (r *replica) hasLogged(words string) bool { return strings.Contains(r.log.String(), words) }

// start starts a scheduler that leads.
func (c *cluster) start(s setup) *replica {
	c.Helper()
	r, err := c.startStandby(s)
	c.must(err)
	r.lead()
	return r
}

func (c *cluster) startStandby(s setup) (*replica, error) {
	c.Helper()
	var versioned configv1.KubeSchedulerConfiguration
	c.must(yaml.UnmarshalStrict([]byte(s.profiles), &versioned.Profiles))
	if s.ownProgram {
		upstream.SetObjectDefaults_KubeSchedulerConfiguration(&versioned)
	} else {
		scheme.Scheme.Default(&versioned)
	}
	var configuration config.KubeSchedulerConfiguration
	c.must(scheme.Scheme.Convert(&versioned, &configuration, nil))

	limiter := flowcontrol.NewFakeAlwaysRateLimiter()
	if s.bindingsPerSecond > 0 {
		limiter = flowcontrol.NewTokenBucketRateLimiter(s.bindingsPerSecond, 1)
		limiter.Accept() // The first binding waits too.
	}
	leading := make(chan struct{})
	registry := frameworkruntime.Registry{terminatingquota.Name: terminatingquota.NewFactoryWithClients(leading, c.client, slowBindings{c.client.CoreV1(), s.admissionDelay}, c.quotas, limiter)}
	if s.other != nil {
		c.must(registry.Register(s.other.Name(), func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return s.other, nil }))
	}

	logger := ktesting.NewLogger(c.T, ktesting.NewConfig(ktesting.Verbosity(0), ktesting.BufferLogs(true)))
	ctx, cancel := context.WithCancel(klog.NewContext(c.Context(), logger))
	c.Cleanup(cancel)
	informers := scheduler.NewInformerFactory(c.client, 0)
	sched, err := scheduler.New(ctx, c.client, informers, nil, func(string) events.EventRecorderLogger { return &events.FakeRecorder{} },
		scheduler.WithProfiles(configuration.Profiles...), scheduler.WithExtenders(s.configured...), scheduler.WithFrameworkOutOfTreeRegistry(registry))
	if err != nil {
		return nil, err
	}
	if s.extender != nil {
		sched.Extenders = []fwk.Extender{s.extender}
	}
	if !s.ownProgram {
		hooks.Install(sched)
	}

	r := &replica{log: logger.GetSink().(ktesting.Underlier).GetBuffer()}
	nextPod := sched.NextPod
	sched.NextPod = func(logger klog.Logger) (*framework.QueuedPodInfo, error) {
		defer r.cycles.Add(1)
		return nextPod(logger)
	}
	r.lead = func() {
		close(leading)
		go sched.Run(ctx)
		synctest.Wait()
	}
	r.stop = func() {
		cancel()
		synctest.Wait()
	}
	informers.Start(ctx.Done())
	c.must(sched.WaitForHandlersSync(ctx))
	synctest.Wait()
	return r, nil
}
