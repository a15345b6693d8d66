package e2e

import (
	"testing"

	"lifeboat.dev/lifeboat/pkg/apis/v1alpha1"
)

func (w *world) awaitEnforced(reason string) {
	w.Helper()
	w.kubectl("wait", "schedulingquota/q", "--timeout=2m", `--for=jsonpath={.status.conditions[?(@.type=="Enforced")].reason}=`+reason)
}

func TestAQuotaSaysThatNoProfileEnforcesIt(t *testing.T) {
	w := newBareWorld(t, 1)
	for name, profiles := range map[string]string{
		"the plugin is left out":   "[{schedulerName: lifeboat-scheduler}]",
		"the plugin cannot charge": "[{plugins: {multiPoint: {enabled: [{name: TerminatingAwareQuota}]}, reserve: {disabled: [{name: '*'}]}}}]",
	} {
		w.run(name, func(w *world) {
			healthy := w.scheduler(w.Kubeconfig, "{}")
			w.quota("q", `{hard: {pods: "1"}}`)
			w.awaitEnforced("Enforced")
			healthy.Kill()

			scheduler := w.schedulerWith(w.Kubeconfig, profiles)

			w.awaitEnforced(v1alpha1.ReasonPluginDisabled)
			w.must(scheduler.WaitOutput(w.ctx, "SchedulingQuotas are not enforced for this profile"))
			w.contains("kubectl lifeboat quota", w.expectExit(0, w.cli("", "quota")), "Not enforced:", "no profile of the scheduler runs TerminatingAwareQuota")
			w.contains("kubectl lifeboat check", w.expectExit(1, w.cli("", "check")), "no profile of the scheduler runs TerminatingAwareQuota")
		})
	}
}

func TestAQuotaSaysThatItsPodsGoToAnotherScheduler(t *testing.T) {
	w := newBareWorld(t, 1)
	scheduler := w.scheduler(w.Kubeconfig, "{}")
	w.quota("q", `{hard: {pods: "1"}}`)
	w.awaitBound(w.submit("ours"))
	w.awaitSums("q", "pods: 1/1", "none", 0)
	w.awaitEnforced("Enforced")

	w.pod("theirs")

	const words = `not enforced for the pods whose schedulerName is "default-scheduler"`
	w.awaitEnforced(v1alpha1.ReasonOtherScheduler)
	w.must(scheduler.WaitOutput(w.ctx, "A SchedulingQuota is not enforced"))
	w.contains("kubectl lifeboat quota", w.expectExit(0, w.cli("", "quota")), "Not enforced:", words)
	check := w.cli("", "check")
	w.exitCode(check)
	w.contains("kubectl lifeboat check", check.Output(), words)

	w.kubectl("delete", "pod", "theirs", "--force")
	w.awaitEnforced("Enforced")
}
