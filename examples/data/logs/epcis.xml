<?xml version="1.0" encoding="UTF-8"?>
<epcis:EPCISDocument xmlns:epcis="urn:epcglobal:epcis:xsd:2" schemaVersion="2.0">
  <EPCISBody>
    <EventList>
      <ObjectEvent>
        <eventTime>2025-03-03T08:00:00Z</eventTime>
        <epcList><epc>urn:epc:id:sgtin:9520001.012345.1001</epc><epc>urn:epc:id:sgtin:9520001.012345.1002</epc></epcList>
        <bizStep>urn:epcglobal:cbv:bizstep:commissioning</bizStep>
        <readPoint><id>urn:epc:id:sgln:9520001.00001.1</id></readPoint>
      </ObjectEvent>
      <ObjectEvent>
        <eventTime>2025-03-03T11:30:00Z</eventTime>
        <epcList><epc>urn:epc:id:sgtin:9520001.012345.1001</epc><epc>urn:epc:id:sgtin:9520001.012345.1002</epc></epcList>
        <bizStep>urn:epcglobal:cbv:bizstep:shipping</bizStep>
        <readPoint><id>urn:epc:id:sgln:9520001.00001.2</id></readPoint>
      </ObjectEvent>
      <ObjectEvent>
        <eventTime>2025-03-04T07:15:00Z</eventTime>
        <epcList><epc>urn:epc:id:sgtin:9520001.012345.1001</epc></epcList>
        <bizStep>urn:epcglobal:cbv:bizstep:receiving</bizStep>
        <readPoint><id>urn:epc:id:sgln:9520001.00001.7</id></readPoint>
      </ObjectEvent>
    </EventList>
  </EPCISBody>
</epcis:EPCISDocument>
