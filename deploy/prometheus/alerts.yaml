# Prometheus alert rules. Name this file under `rule_files`, and scrape vLLM's /metrics.
# A share alerts only with a few cases behind it, so that one bad turn on a quiet server wakes nobody.
groups:
  - name: hermes-xml
    rules:
      # Only a named tool_choice, a custom tool's grammar and the levels `types` and `schema` can steer a call.
      - alert: HermesXmlSteeredCalls
        expr: sum by (job, instance) (increase(hermes_xml_problems_total{cause=~"steered_value|steered_key"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: The mask changed a name, a key or a value, so a call may have run that the model did not mean.
          description: Run `hermes-xml report` on the log, for the tool and the key.

      - alert: HermesXmlCallsFail
        expr: >-
          (sum by (job, instance) (increase(hermes_xml_calls_total{outcome=~"cut|failed"}[30m])) >= 5)
          / sum by (job, instance) (increase(hermes_xml_calls_total[30m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the calls are cut, are refused or do not fit their tools.
          description: Run `hermes-xml report` on the log. If all tools fail, run `hermes-xml probe`.

      - alert: HermesXmlTurnsLost
        expr: >-
          (sum by (job, instance) (increase(hermes_xml_turns_total{ending!~"call|answer"}[30m])) >= 5)
          / sum by (job, instance) (increase(hermes_xml_turns_total[30m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a twentieth of the turns end in neither a call nor an answer.
          description: Most often max_tokens is too low. The log's lines give the limit.

      - alert: HermesXmlRequestsRefused
        expr: sum by (job, instance) (increase(hermes_xml_refused_requests_total[15m])) >= 5
        labels: {severity: warning}
        annotations:
          summary: Requests keep getting an error. An agent sends its history again, so it cannot get past one.
          description: The log's lines give the reason.

      - alert: HermesXmlParserFault
        expr: sum by (job, instance) (increase(hermes_xml_problems_total{cause="internal_error"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: The parser failed, and a turn came back as text.
          description: This is a bug in hermes-xml. Report it, with the capture.
