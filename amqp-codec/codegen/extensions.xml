<?xml version="1.0"?>
<!--
  What RabbitMQ speaks beyond the specification, in the same schema. A method or field
  that the specification already has is amended. Two attributes are ours: `secret` keeps
  a field out of `Debug`, and `rust-name` replaces a name that reads badly in Rust.
-->
<amqp>
  <constant name="no-route" value="312" class="soft-error"/>

  <class name="connection">
    <method name="start-ok"><field name="response" secret="1"/></method>
    <method name="secure-ok"><field name="response" secret="1"/></method>
    <method name="blocked" index="60">
      <chassis name="client"/>
      <field name="reason" domain="shortstr"/>
    </method>
    <method name="unblocked" index="61">
      <chassis name="client"/>
    </method>
    <method name="update-secret" index="70">
      <chassis name="server"/>
      <response name="update-secret-ok"/>
      <field name="new-secret" domain="longstr" secret="1"/>
      <field name="reason" domain="shortstr"/>
    </method>
    <method name="update-secret-ok" index="71">
      <chassis name="client"/>
    </method>
  </class>

  <class name="exchange">
    <method name="declare"><field name="type" rust-name="kind"/></method>
  </class>

  <class name="basic">
    <field name="type" rust-name="kind"/>
    <field name="reserved" rust-name="cluster-id"/>
    <method name="recover"><response name="recover-ok"/></method>
  </class>

  <class name="confirm">
    <method name="select"><field name="nowait" rust-name="no-wait"/></method>
  </class>
</amqp>
