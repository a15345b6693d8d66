package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"lifeboat.dev/lifeboat/test/cluster"
)

func (d *demo) printResults() {
	const row = "%-13s %-17s %-11s %-22s %s\n"
	fmt.Printf("\n"+row, "JOB", "FULL QUOTA", "HEARTBEAT", "HELP", "RECOVERED AFTER")
	for _, j := range d.jobs {
		help, recovery := "none", fmt.Sprintf("not within %v", limit)
		if j.helper != nil {
			help = j.helper.Name()
		}
		if j.recovery > 0 {
			recovery = fmt.Sprintf("%.1fs", j.recovery.Seconds())
		}
		fmt.Printf(row, j.name, j.quotaKind, j.heartbeat, help, recovery)
	}
	usual := cluster.KubernetesTimers
	fmt.Printf(`
Timers were shortened, from the values in brackets:
  Kubernetes  a dead node turns Unknown after %v (%v), checked every %v (%v); Leases are renewed every %v (%v)
  the jobs    heartbeat time-out %v (50s), or tuned to %v (15s); a refused pod is retried after %v (3s)
  Lifeboat    the descheduler's unansweredAfter %v (10s in the chart's streaming values); the scheduler's silentAfter %v (15s)
"make test-engines" measures real Flink and Spark at Kubernetes' own timers.
`,
		d.Timers.NodeMonitorGrace, usual.NodeMonitorGrace, d.Timers.NodeMonitorPeriod, usual.NodeMonitorPeriod,
		d.Timers.LeaseRenewal, usual.LeaseRenewal, usualHeartbeat, tunedHeartbeat, retryInterval, unansweredAfter, silentAfter)
}

func (d *demo) printThingsToTry() error {
	plugin, pluginErr := cluster.Program("kubectl-lifeboat")
	kubectl, kubectlErr := cluster.ControlPlaneBinary("kubectl")
	if err := errors.Join(pluginErr, kubectlErr); err != nil {
		return err
	}
	fmt.Printf(`
The cluster stays up, with %[1]s still dead, until you press Ctrl-C. In another terminal:

  export KUBECONFIG=%[2]q
  export PATH="%[3]s:%[4]s:$PATH"

  kubectl get pods -A -o wide                      # three TaskManagers are still Terminating
  kubectl get events -n descheduler                # what the descheduler did to the fourth
  kubectl lifeboat quota -A                        # what is charged, and what is discounted
  kubectl lifeboat status -A --policy-config-file %[5]q
  kubectl lifeboat fence %[1]s                    # say that it is off, and watch no-help recover here

`, victim, d.Kubeconfig, filepath.Dir(plugin), filepath.Dir(kubectl), d.descheduler.ConfigFile)
	return nil
}
