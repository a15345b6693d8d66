package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"lifeboat.dev/lifeboat/test/results"
)

// setup is what a result was measured on.
type setup struct {
	results.Origin
	Versions versions `json:"versions"`
}

type versions struct {
	Kubernetes string `json:"kubernetes"`
	Flink      string `json:"flink"`
	Spark      string `json:"spark"`
	Java       string `json:"java"`
}

func readVersions(bed *testbed) (versions, error) {
	server, err := bed.Client.Discovery().ServerVersion()
	if err != nil {
		return versions{}, err
	}
	const pythonVersion = `__version__.*= ["'](.*)["']`
	return versions{
		Kubernetes: strings.TrimPrefix(server.GitVersion, "v"),
		Flink:      results.FindInFile(filepath.Join(os.Getenv("FLINK_HOME"), "version.py"), pythonVersion),
		Spark:      results.FindInFile(filepath.Join(os.Getenv("SPARK_HOME"), "version.py"), pythonVersion),
		Java:       results.FindInFile(filepath.Join(os.Getenv("JAVA_HOME"), "release"), `JAVA_VERSION="(.*)"`),
	}, nil
}

// loadAverage is zero where the system does not tell.
func loadAverage() float64 {
	load, err := strconv.ParseFloat(results.FindInFile("/proc/loadavg", `^(\S+)`), 64)
	if err != nil {
		return 0
	}
	return load
}
