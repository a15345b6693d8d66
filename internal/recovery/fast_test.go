package recovery

import (
	"maps"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/descheduler/pkg/utils"

	"lifeboat.dev/lifeboat/internal/workload"
)

func labelled(key, value string) podOption {
	return func(pod *corev1.Pod) { pod.Labels[key] = value }
}

func ofFlink(component string) podOption {
	return func(pod *corev1.Pod) {
		maps.Copy(pod.Labels, map[string]string{"type": "flink-native-kubernetes", "component": component})
	}
}

var (
	ofRay         = ownedBy("ray.io/v1", "RayCluster")
	rayWorker     = labelled("ray.io/node-type", "worker")
	inJobSet      = labelled("jobset.sigs.k8s.io/jobset-name", "train")
	inWorkerGroup = labelled("leaderworkerset.sigs.k8s.io/name", "serve")
	asksForSpeed  = labelled(workload.RecoveryLabel, "fast")
	inFastTenant  = inNamespace("fast")
)

func tolerating(seconds int64) podOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: &seconds}}
	}
}

func withEmptyDir(pod *corev1.Pod) {
	pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
}

// protectsLocalStorage is DefaultEvictor at its defaults, as far as these tests go.
type protectsLocalStorage struct{ acceptAll }

func (protectsLocalStorage) Filter(pod *corev1.Pod) bool { return !utils.IsPodWithLocalStorage(pod) }

// withPreset gives the profile the preset and those workloads.
func (c *fakeCluster) withPreset(workloads ...string) *kubelets {
	profile, tenant := c.options.Plan.Profiles[0], newNamespace("fast")
	profile.Fast, profile.Scope.Workloads, profile.Filter = true, workloads, protectsLocalStorage{}
	tenant.Labels[workload.RecoveryLabel] = "fast"
	c.put(tenant, newJob(batchv1.Failed), newClaim("ns", corev1.ReadWriteOnce), newClaim("fast", corev1.ReadWriteMany))
	return c.withDial()
}

func TestWhenEachPodGoesUnderThePreset(t *testing.T) {
	const silent, down, never = "once silent", "once down", "not early"
	usual, all := []string{"Flink", "Spark", "Ray", "ByLabel"}, workload.Choices()
	for name, test := range map[string]struct {
		workloads []string
		pod       []podOption
		want      string
	}{
		"a TaskManager":                              {usual, []podOption{ofFlink("taskmanager")}, silent},
		"a JobManager":                               {usual, []podOption{ofFlink("jobmanager")}, down},
		"a JobManager in a fast namespace":           {[]string{"ByLabel"}, []podOption{ofFlink("jobmanager"), inFastTenant}, down},
		"a JobManager that asks for speed":           {usual, []podOption{ofFlink("jobmanager"), asksForSpeed}, silent},
		"a TaskManager in a StatefulSet":             {all, []podOption{ofFlink("taskmanager"), ofStatefulSet}, never},
		"a Job's pod with a TaskManager's labels":    {all, []podOption{ofFlink("taskmanager"), ofJob}, never},
		"an executor":                                {usual, []podOption{labelled("spark-role", "executor"), ownedBy("v1", "Pod")}, silent},
		"a driver":                                   {usual, []podOption{labelled("spark-role", "driver")}, never},
		"a driver in a fast namespace":               {usual, []podOption{labelled("spark-role", "driver"), inFastTenant}, never},
		"a Ray worker":                               {usual, []podOption{ofRay, rayWorker}, silent},
		"a Ray worker that has opted out":            {usual, []podOption{ofRay, rayWorker, optedOut}, never},
		"a Ray worker whose label says otherwise":    {usual, []podOption{ofRay, rayWorker, labelled(workload.RecoveryLabel, "usual")}, never},
		"a Ray worker that writes a claim":           {usual, []podOption{ofRay, rayWorker, withClaim}, never},
		"a Ray worker that only asks for speed":      {[]string{"ByLabel"}, []podOption{ofRay, rayWorker, asksForSpeed}, never},
		"a Ray head":                                 {all, []podOption{ofRay, labelled("ray.io/node-type", "head"), asksForSpeed}, never},
		"a JobSet's pod":                             {all, []podOption{ofJob, inJobSet}, silent},
		"a JobSet's pod that is not named":           {usual, []podOption{ofJob, inJobSet}, never},
		"another Job's pod that asks for speed":      {all, []podOption{ofJob, asksForSpeed}, never},
		"a LeaderWorkerSet's pod":                    {all, []podOption{ofStatefulSet, inWorkerGroup}, silent},
		"one that is not named, and asks for speed":  {usual, []podOption{ofStatefulSet, inWorkerGroup, asksForSpeed}, never},
		"another StatefulSet's pod":                  {all, []podOption{ofStatefulSet, asksForSpeed}, never},
		"a pod that asks for speed":                  {usual, []podOption{asksForSpeed}, silent},
		"one that asks where nobody listens":         {[]string{"Flink"}, []podOption{asksForSpeed, inFastTenant}, never},
		"a pod in a fast namespace":                  {usual, []podOption{inFastTenant}, silent},
		"one that says otherwise":                    {usual, []podOption{inFastTenant, labelled(workload.RecoveryLabel, "usual")}, never},
		"one that writes a shared claim":             {usual, []podOption{inFastTenant, withClaim}, silent},
		"a pod that says nothing":                    {all, nil, never},
		"any pod, with no list of workloads":         {nil, nil, silent},
		"a pod with an emptyDir":                     {nil, []podOption{withEmptyDir}, silent},
		"a pod with the API server's own toleration": {nil, []podOption{tolerating(60)}, silent},
		"a pod that asks to stay for longer":         {nil, []podOption{tolerating(301)}, never},
	} {
		// A node that is not Ready before it dies gets no taint, and must come to the same.
		for _, notReadyFirst := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				inCluster(t, func(c *fakeCluster) {
					k := c.withPreset(test.workloads...)
					pod := c.addPod("pod", test.pod...)
					c.runFor(time.Minute)
					if notReadyFirst {
						c.report(corev1.ConditionFalse)
					}
					k.set(poweredOff, 0, 1)

					got := never
					time.Sleep(loneDeath)
					if c.stateOf(pod) == gone {
						got = silent
					}
					time.Sleep(50*time.Second - loneDeath)
					c.report(corev1.ConditionUnknown)
					time.Sleep(time.Second)
					if got == never && c.stateOf(pod) == gone {
						got = down
					}
					time.Sleep(4 * time.Minute)

					if got != test.want {
						c.Errorf("it goes %s, want %s", got, test.want)
					}
					if test.want == never {
						c.expect(untouched, pod)
					}
				})
			})
		}
	}
}

func TestNamingAWorkloadLetsOnlyItsWorkersRunTwice(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k := c.withPreset("Flink")
		c.rules().ReplaceableOwners = nil
		worker, coordinator := c.addPod("worker", ofFlink("taskmanager")), c.addPod("coordinator", ofFlink("jobmanager"))
		c.runFor(time.Minute)

		k.set(poweredOff, 0, 1)
		time.Sleep(50 * time.Second)
		c.report(corev1.ConditionUnknown)
		time.Sleep(time.Minute)

		c.expect(gone, worker)
		c.expect(untouched, coordinator)
	})
}

func TestWithoutThePresetNoneOfItsRulesApplies(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k := c.withPreset()
		c.options.Plan.Profiles[0].Fast = false
		scratch, patient, member := c.addPod("scratch", withEmptyDir), c.addPod("patient", tolerating(60)), c.addPod("member", ofStatefulSet, inWorkerGroup)
		c.runFor(time.Minute)

		k.set(poweredOff, 0, 1)
		time.Sleep(50 * time.Second)
		c.report(corev1.ConditionUnknown)
		time.Sleep(time.Second)

		c.expect(untouched, scratch, patient)
		c.expect(evicted, member)
	})
}

func TestAPodThatMayNotBeRemovedIsEvictedAtTheUsualTimeAndToldWhatIsMissing(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k := c.withPreset("ByLabel")
		pod := c.addPod("member", ofStatefulSet, inWorkerGroup, asksForSpeed)
		c.runFor(time.Minute)
		k.set(poweredOff, 0, 1)
		time.Sleep(50 * time.Second)
		c.report(corev1.ConditionUnknown)

		time.Sleep(5*time.Minute - time.Second)
		c.expect(untouched, pod)
		time.Sleep(2 * time.Second)

		c.expect(evicted, pod)
		c.expectEvent("ForceRemovalHeld", "enable fastRecovery, with LeaderWorkerSet in its workloads")
	})
}

func TestOnlyTheLiveCheckSeesANamespaceLoseItsLabel(t *testing.T) {
	inCluster(t, func(c *fakeCluster) {
		k, pod := c.withPreset("ByLabel"), c.addPod("web", inFastTenant)
		c.rules().EvictAfter = 10 * time.Second
		c.runFor(time.Minute)
		k.set(poweredOff, 0, 1)
		time.Sleep(loneDeath)

		c.stalled.Store(true)
		c.put(newNamespace("fast"))
		time.Sleep(11 * time.Second)

		c.expect(untouched, pod)
		if checks := c.sent(getNode); len(checks) < 2 {
			c.Errorf("there were %d live checks, and so none for the eviction", len(checks))
		}
	})
}
