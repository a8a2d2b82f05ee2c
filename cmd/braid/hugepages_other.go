//go:build !linux

package main

func askForHugePages(int) {}

func allowHugePages(bool) {}
