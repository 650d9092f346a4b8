-- Send Colosight whatever Orthanc stores, except what came from Colosight.
function OnStoredInstance(instance, tags, metadata, origin)
  if origin['RemoteAet'] ~= 'COLOSIGHT' then
    SendToModality(instance, 'colosight')
  end
end
