package objects

// HostAnnotations are what a host says of itself on its Node.
var HostAnnotations = []string{
	AnnotationChassis, AnnotationAddresses, AnnotationSilent, AnnotationDrained,
	AnnotationNetworks, AnnotationProviders, AnnotationNames, AnnotationEncapIP,
	AnnotationWantedBlocks, AnnotationReserved, AnnotationKeepsClients, AnnotationListens,
	AnnotationFormerBlocks, AnnotationAudit, AnnotationReport, AnnotationMTUs, AnnotationSpeaks,
	AnnotationEncryption,
}
