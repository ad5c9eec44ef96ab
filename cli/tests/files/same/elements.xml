<?xml version="1.0"?>
<export>
  <source name="line 1"/>
  <readings>
    <reading id="007"><time>2021-03-02 00:22:00</time><value>1.5</value><name>Forlì</name></reading>
    <reading id="06200004E4"><time>2021-03-20 13:05:00</time><value></value><name>NA</name></reading>
    <reading id="12"><time>2021-03-21 08:00:00</time><value>1234.25</value><name>a b</name></reading>
  </readings>
</export>
