<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="cutoff: envelope" tests="16" failures="0" errors="0">
    <testcase name="decision" classname="cutoff">
      <system-out>pass: bounded envelope, until 2027-02-01&#xA;rate: up to 5.5 tasks a minute on average for 50% within 10s (simulated); that is the rate that one load run showed, with no sweep and no confidence bound&#xA;next: Admit at most 5.5 tasks a minute. Check again before the expiry, and whenever an input changes.</system-out>
    </testcase>
    <testcase name="fixture healthy" classname="cutoff"></testcase>
    <testcase name="fixture throttle" classname="cutoff"></testcase>
    <testcase name="fixture not-ready" classname="cutoff"></testcase>
    <testcase name="fixture unknown-usage" classname="cutoff"></testcase>
    <testcase name="fixture output-limit" classname="cutoff"></testcase>
    <testcase name="fixture last-slot" classname="cutoff"></testcase>
    <testcase name="fixture stop-retry" classname="cutoff"></testcase>
    <testcase name="fixture late-reply" classname="cutoff"></testcase>
    <testcase name="subject" classname="cutoff">
      <system-out>threshold: declared, with a revision&#xA;observed: envelope</system-out>
    </testcase>
    <testcase name="assumptions" classname="cutoff">
      <system-out>threshold: measured, or accepted&#xA;observed: accepted: quotas.tpm, route.fallback.quotas.tpm, service.latency, route.fallback.latency; assumed not to apply: quotas.rpm, quotas.daily, quotas.otherConsumers, route.fallback.quotas.rpm, route.fallback.quotas.daily, route.fallback.quotas.otherConsumers</system-out>
    </testcase>
    <testcase name="fixtures" classname="cutoff">
      <system-out>threshold: all 8 pass&#xA;observed: 8 pass</system-out>
    </testcase>
    <testcase name="exploration" classname="cutoff">
      <system-out>threshold: no failure&#xA;observed: none in 8 schedules, of 24 tasks</system-out>
    </testcase>
    <testcase name="rules under load" classname="cutoff">
      <system-out>threshold: no rule is broken&#xA;observed: none, in 11 tasks and 11 attempts</system-out>
    </testcase>
    <testcase name="load onTime" classname="cutoff">
      <system-out>threshold: at least 50%&#xA;observed: 100% on time, at 5.5 tasks a minute</system-out>
    </testcase>
    <testcase name="load length" classname="cutoff">
      <system-out>threshold: at least 6 tasks and 2m, with no sweep&#xA;observed: 11 tasks in 2m</system-out>
    </testcase>
  </testsuite>
</testsuites>
