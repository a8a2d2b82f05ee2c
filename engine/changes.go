package engine

// settleChanges writes the net change of an epoch, where the result is a changing one.
func (p *pipeline) settleChanges() error {
	if !p.plan.Changing {
		return nil
	}
	var floor int64
	if sink, ok := p.result.sink.(interface{ HighestVersion() int64 }); ok {
		floor = sink.HighestVersion()
	}
	if err := p.dataflow.Settle(floor); err != nil {
		return err
	}
	p.monitor.update(p.dataflow.Stats())
	return nil
}
