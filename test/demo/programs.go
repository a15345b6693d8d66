package main

import (
	"bytes"
	"context"
	_ "embed"
	"text/template"
	"time"
)

// silentAfter is 15 s by default, shortened in step with the cluster's timers.
const silentAfter = 3 * time.Second

var (
	//go:embed policy.yaml
	policy []byte
	//go:embed scheduler.yaml.tmpl
	schedulerConfig string
)

func (d *demo) startDescheduler() (err error) {
	if d.policyFile, err = d.WriteFile("policy.yaml", policy); err != nil {
		return err
	}
	d.descheduler, err = d.Run("lifeboat-descheduler", "--kubeconfig", d.Kubeconfig,
		"--policy-config-file", d.policyFile, "--descheduling-interval=5m", "--secure-port=0")
	return err
}

func (d *demo) startScheduler(ctx context.Context) error {
	if err := d.Apply(ctx, "manifests/crd"); err != nil {
		return err
	}
	var config bytes.Buffer
	values := struct {
		Kubeconfig  string
		SilentAfter time.Duration
	}{d.Kubeconfig, silentAfter}
	if err := template.Must(template.New("").Parse(schedulerConfig)).Execute(&config, values); err != nil {
		return err
	}
	path, err := d.WriteFile("scheduler.yaml", config.Bytes())
	if err != nil {
		return err
	}
	d.scheduler, err = d.Run("lifeboat-scheduler", "--config", path, "--secure-port=0")
	return err
}
