{% if data.get('act') == 'pend' %}
admit:
  runner.ec2_gate.STYLE:
    - args:
      - minion_id: {{ data['id'] | json }}
{% endif %}
